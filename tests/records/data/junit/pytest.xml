<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="1" tests="3" time="0.033" timestamp="2026-12-25T19:52:59.439703+00:00" hostname="host"><testcase classname="test_cart" name="test_adds" time="0.001" /><testcase classname="test_cart" name="test_rounds" time="0.001"><failure message="assert 1 == 2">&gt;   def test_rounds(): assert 1 == 2
                       ^^^^^^^^^^^^^
E   assert 1 == 2

test_cart.py:3: AssertionError</failure></testcase><testcase classname="test_cart" name="test_ships" time="0.000"><skipped type="pytest.skip" message="unconditional skip">test_cart.py:4: unconditional skip</skipped></testcase></testsuite></testsuites>