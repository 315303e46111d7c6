<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="3" failures="1" errors="0" uuid="8b18fcfa-3c28-47f6-b72d-881dada4210d" timestamp="2026-12-25T19:56:16.042+00:00" time="0.114">
    <testsuite name="cart" tests="3" disabled="0" errors="0" failures="1">
        <testcase name="adds" classname="cart" timestamp="2026-12-25T19:56:16.043+00:00" time="0.034">
        </testcase>
        <testcase name="flaky" classname="cart" timestamp="2026-12-25T19:56:16.109+00:00" time="0.032">
            <flakyFailure timestamp="2026-12-25T19:56:16.053+00:00" time="0.046" message="thread &apos;flaky&apos; (7913) panicked at src/lib.rs:3:22" type="test failure with exit code 101">thread &apos;flaky&apos; (7913) panicked at src/lib.rs:3:22:
assertion `left == right` failed
  left: &quot;1&quot;
 right: &quot;2&quot;
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test flaky ... FAILED

failures:

failures:
    flaky

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.02s

</system-out>
                <system-err>
thread &apos;flaky&apos; (7913) panicked at src/lib.rs:3:22:
assertion `left == right` failed
  left: &quot;1&quot;
 right: &quot;2&quot;
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </flakyFailure>
        </testcase>
        <testcase name="rounds" classname="cart" timestamp="2026-12-25T19:56:16.076+00:00" time="0.046">
            <failure message="thread &apos;rounds&apos; (7916) panicked at src/lib.rs:2:23" type="test failure with exit code 101">thread &apos;rounds&apos; (7916) panicked at src/lib.rs:2:23:
assertion `left == right` failed
  left: 1
 right: 2
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace</failure>
            <rerunFailure timestamp="2026-12-25T19:56:16.126+00:00" time="0.018" message="thread &apos;rounds&apos; (7919) panicked at src/lib.rs:2:23" type="test failure with exit code 101">thread &apos;rounds&apos; (7919) panicked at src/lib.rs:2:23:
assertion `left == right` failed
  left: 1
 right: 2
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test rounds ... FAILED

failures:

failures:
    rounds

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;rounds&apos; (7919) panicked at src/lib.rs:2:23:
assertion `left == right` failed
  left: 1
 right: 2
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </rerunFailure>
            <system-out>
running 1 test
test rounds ... FAILED

failures:

failures:
    rounds

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.00s

</system-out>
            <system-err>
thread &apos;rounds&apos; (7916) panicked at src/lib.rs:2:23:
assertion `left == right` failed
  left: 1
 right: 2
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
        </testcase>
    </testsuite>
</testsuites>
