# `tripline test` runs each case on the real engine, with no server and no network.
workflow: hello.yaml

cases:
  - name: a greeting is logged
    events:
      - {trigger: greet, body: {name: Ana}}
    expect:
      outcomes: [started]
      status: succeeded
      output: 'Received {"name":"Ana"}'
