# Drafts a report on each business day, and publishes it once a manager has approved it with a
# click. After three days without an answer, the director is asked too.
#
#   tripline var set holidays '["2027-01-01", "2027-01-06", "2027-12-24"]'
#   tripline var set manager manager@example.com
#   tripline var set director director@example.com
#   tripline connection set reports --app http base_url=https://reports.example.com
#   tripline connection set outbox --app smtp url=smtp://mail.example.com from=reports@example.com
name: business-report

triggers:
  morning:
    schedule: {cron: "0 8 * * MON-FRI", timezone: Europe/Berlin, except: "{{ vars.holidays }}"}

checkpoints:
  decision: {link: {choices: [approve, reject]}}

steps:
  - name: draft
    http: {connection: reports, url: /drafts, json: {day: "{{ timestamp(event.scheduled_at).format('%F', 'Europe/Berlin') }}"}}
    output: result.body

  - name: ask
    email:
      connection: outbox
      to: "{{ vars.manager }}"
      subject: "Approve {{ steps.draft.title }}?"
      text: &question |
        Read it at {{ steps.draft.url }}
        Approve: {{ links.decision.approve }}
        Reject: {{ links.decision.reject }}

  - name: manager
    wait: {for: decision, timeout: 3d, on_timeout: continue}

  - name: escalation
    if: steps.manager.timed_out
    steps:
      - name: escalate
        email:
          connection: outbox
          to: "{{ vars.director }}"
          cc: "{{ vars.manager }}"
          subject: "No answer for three days: {{ steps.draft.title }}"
          text: *question
      - name: director
        wait: {for: decision, timeout: 7d}

  - name: rejected
    if: "(steps.manager.timed_out ? steps.director : steps.manager).items[0].choice == 'reject'"
    end: {output: rejected}

  - name: publish
    http: {connection: reports, url: "/drafts/{{ steps.draft.id }}/publish", json: {}}
