<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="3" failures="1" errors="0" time="0.004609011">
    <testsuite name="sample/cart.test.ts" timestamp="2026-12-25T19:52:58.599Z" hostname="host" tests="3" failures="1" errors="0" skipped="1" time="0.004609011">
        <testcase classname="sample/cart.test.ts" name="adds" time="0.001901852">
        </testcase>
        <testcase classname="sample/cart.test.ts" name="rounds" time="0.000832339">
            <failure message="off by one" type="Error">
Error: off by one
            </failure>
        </testcase>
        <testcase classname="sample/cart.test.ts" name="ships" time="0">
            <skipped/>
        </testcase>
    </testsuite>
</testsuites>
