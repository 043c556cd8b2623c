<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="{{ tests.len() }}" failures="{{ suite.different() }}" errors="{{ suite.errors() }}">
  <testsuite name="vxtrace diff" tests="{{ tests.len() }}" failures="{{ suite.different() }}" errors="{{ suite.errors() }}">
    {%- for test in tests %}
    <testcase classname="vxtrace.diff" name="{{ test.name }}">
      {%- if let Some((element, message)) = test.problem %}
      <{{ element }} message="{{ message }}">{{ test.text }}</{{ element }}>
      {%- else %}
      <system-out>{{ test.text }}</system-out>
      {%- endif %}
    </testcase>
    {%- endfor %}
  </testsuite>
</testsuites>
