workflow: business-report.yaml

vars:
  holidays: [2027-01-06]
  manager: manager@example.com
  director: director@example.com

mocks:
  draft: {status: 201, body: {id: 1, title: the daily report, url: "https://reports.example.com/1"}}
  ask: {}
  escalate: {}
  publish: {}

cases:
  - name: weekends and holidays are left out
    at: 2027-01-04T00:00:00Z
    for: 7d
    expect:
      sent:
        draft: [{body: {day: 2027-01-04}}, {body: {day: 2027-01-05}}, {body: {day: 2027-01-07}}, {body: {day: 2027-01-08}}]
      calls: {publish: 0}

  - name: the manager's click publishes it, and works once
    events:
      - trigger: morning
      - {after: 2h, trigger: decision, body: {choice: approve}}
      - {after: 1m, trigger: decision, body: {choice: reject}}
    expect: {outcomes: [started, resumed, used], status: succeeded, calls: {escalate: 0, publish: 1}}

  - name: after three days the director is asked
    events:
      - trigger: morning
      - {after: 4d, trigger: decision, body: {choice: reject}}
    expect:
      status: ended
      output: rejected
      sent: {escalate: [{at: "2027-01-07T09:00:00Z", to: [director@example.com]}]}
      calls: {publish: 0}

  - name: with no answer at all the run fails, and its links expire
    events:
      - trigger: morning
      - {after: 11d, trigger: decision, body: {choice: approve}}
    expect: {outcomes: [started, expired], status: failed, error: {contains: timed out}}
