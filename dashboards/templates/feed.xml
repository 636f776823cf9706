<?xml version="1.0" encoding="utf-8"?>
{% set home = site_url.rstrip("/") ~ "/" if site_url else "" %}
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>urn:stepwatch:{{ (site_url or projects[0].name) | digest }}</id>
  <title>Performance incidents: {{ projects | map(attribute="name") | join(", ") }}</title>
  <author><name>stepwatch</name></author>
  <updated>{{ built | moment }}</updated>
  <link href="{{ home }}index.html"/>
  <link rel="self" href="{{ home }}feed.xml"/>
  {% for project, incident in filed %}
  <entry>
    <id>urn:stepwatch:{{ project.key }}:{{ incident.id }}</id>
    <title>{{ "[%s] " % incident.state if incident.state != "open" }}{{ markdown.incident_title(incident, project.name) }}</title>
    <link href="{{ home }}{{ project.incident_page(incident) }}"/>
    <published>{{ first_seen(incident) | moment }}</published>
    <updated>{{ [first_seen(incident), incident.fixed_at.date if incident.fixed_at else 0] | max | moment }}</updated>
    <category term="{{ incident.kind }}"/>
    <summary type="text">{{ incident.lead.series.row.label }}, {{ wording.span(*incident.span) }}: {{ wording.change_in_words(incident.lead) }}. {% if wording.standing_in_words(incident) %}Today: {{ wording.standing_in_words(incident) }}. {% endif %}{{ wording.remarks_on(incident) | join(" ") }}</summary>
  </entry>
  {% endfor %}
</feed>
