<?xml version="1.0" encoding="UTF-8"?>
{%- macro number(result) %}{{ cases | selectattr("result", "eq", result) | list | length }}{% endmacro %}
<testsuites>
  <testsuite name="agora" tests="{{ cases | length }}" failures="{{ number("failure") }}" errors="{{ number("error") }}" skipped="{{ number("skipped") }}">
  {%- for case in cases %}
    <testcase classname="{{ case.group }}" name="{{ case.name }}">
    {%- if case.result == "passed" %}
      <system-out>{{ case.details }}</system-out>
    {%- else %}
      <{{ case.result }} message="{{ case.message }}">{{ case.details }}</{{ case.result }}>
    {%- endif %}
    </testcase>
  {%- endfor %}
  </testsuite>
</testsuites>
