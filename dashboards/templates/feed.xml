<?xml version="1.0" encoding="utf-8"?>
{% set home = site_url.rstrip("/") ~ "/" if site_url else "" %}
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>urn:stepwatch:{{ (site_url or projects[0].identity) | digest }}</id>
  <title>Performance incidents: {{ projects | map(attribute="title") | join(", ") }}</title>
  <author><name>stepwatch</name></author>
  <updated>{{ built | moment }}</updated>
  <link href="{{ home }}index.html"/>
  <link rel="self" href="{{ home }}feed.xml"/>
  {% for listing in listings %}
  {% set project, view, incident = listing.project, listing.view, listing.incident %}
  <entry>
    <id>urn:stepwatch:{{ project.key }}:{{ incident.id }}</id>
    <title>{{ "[%s] " % view.status_in_words | lower if incident.is_bad and not incident.alarms }}{{ markdown.incident_title(incident, project.title) }}</title>
    <link href="{{ home }}{{ project.incident_page(incident) }}"/>
    <published>{{ listing.seen | moment }}</published>
    <updated>{{ [listing.seen, incident.fixed_at.date if incident.fixed_at else 0] | max | moment }}</updated>
    <category term="{{ incident.kind }}"/>
    <category term="{{ view.status }}" scheme="urn:stepwatch:status"/>
    <summary type="text">{{ wording.row_label(incident.lead) }}, {{ view.where() }}: {{ view.lead.words }}. {{ "%s: %s. " % (view.today_title, view.today) if view.today }}{{ "It was fixed %s. " % view.fixed() if incident.fixed_at }}{{ ([view.finding()] + view.remarks() | list) | select | join(" ") }}</summary>
  </entry>
  {% endfor %}
</feed>
