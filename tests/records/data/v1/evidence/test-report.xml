<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="3" failures="1" errors="0" time="0.44">
  <testsuite name="undefined" errors="0" failures="1" skipped="1" timestamp="2026-12-25T19:52:56" time="0.303" tests="3">
    <testcase classname=" adds" name=" adds" time="0.002">
    </testcase>
    <testcase classname=" rounds" name=" rounds" time="0.001">
      <failure>Error: off by one</failure>
    </testcase>
    <testcase classname=" ships" name=" ships" time="0">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>