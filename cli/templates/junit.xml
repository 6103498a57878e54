<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{{ self::text(name) }}" tests="{{ cases.len() }}" failures="{{ self.count(Outcome::Failed) }}" errors="{{ self.count(Outcome::Error) }}" skipped="{{ self.count(Outcome::Inconclusive) }}">
{%- for case in cases %}
    <testcase classname="{{ self::text(case.scenario) }}" name="{{ self::text(case.variant) }}" time="{{ "{:.3}"|format(case.seconds) }}"
  {%- if let Some(element) = case.outcome.element() %}>
      <{{ element }} message="{{ self::text(&case.remarks.join("; ")) }}"/>
    </testcase>
  {%- else %}/>
  {%- endif %}
{%- endfor %}
  </testsuite>
</testsuites>

