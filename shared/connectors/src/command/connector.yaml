actions:
  - name: command # Checked by `check` in mod.rs.
    description: A program and its arguments, run on the run's agent with no shell.
    output: "`{code, stdout, stderr}`"
    icon: M4 6l6 6-6 6M13 18h7
    capabilities: {on_agent: true, long_running: true}
    schema: {type: array, minItems: 1, items: {type: [string, number, boolean]}}
    beside:
      - {name: stdin, type: message, description: "Its standard input; by default the event, or the loop's item, as JSON."}
      - name: env
        type: map
        description: Variables for it, which may hold secrets. The agent must allow each name with `--env`.
        rules: {schema: {type: object}}
