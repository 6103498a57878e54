<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{{ self::text(suite.name) }}" tests="{{ suite.cases.len() }}" failures="{{ self.count(CaseStatus::Failed) }}" errors="{{ self.count(CaseStatus::Error) }}" skipped="{{ self.count(CaseStatus::Inconclusive) }}">
{%- for case in suite.cases %}
    <testcase classname="{{ self::text(case.scenario) }}" name="{{ self::text(case.variant) }}" time="{{ "{:.3}"|format(case.seconds) }}"
  {%- if let Some(element) = self::element(case.status) %}>
      <{{ element }} message="{{ self::text(&case.remarks.join("; ")) }}"/>
    </testcase>
  {%- else %}/>
  {%- endif %}
{%- endfor %}
  </testsuite>
</testsuites>

