anchors:
  - &target It may use vars, and nothing else.
  - &event The event by default.

actions:
  - name: lambda
    description: Invokes a function.
    output: its result
    capabilities: {needs_aws: true}
    arguments:
      - {name: function, required: true, example: '"{{ vars.function }}"', description: *target, rules: {is_target: true}}
      - {name: payload, type: json, description: *event}

  - name: step_functions
    description: Starts an execution and waits for it.
    output: its result
    capabilities: {needs_aws: true, long_running: true}
    arguments:
      - {name: state_machine, required: true, example: '"{{ vars.state_machine }}"', description: *target, rules: {is_target: true}}
      - {name: input, type: json, description: *event}

  - name: sqs
    description: Sends a message.
    output: the service's answer
    capabilities: {needs_aws: true}
    arguments:
      - {name: queue, required: true, example: '"{{ vars.queue }}"', description: *target, rules: {is_target: true}}
      - {name: body, type: message, description: *event}
      - {name: group, description: A FIFO queue's message group.}

  - name: eventbridge
    description: Puts an event.
    output: the service's answer
    capabilities: {needs_aws: true}
    arguments:
      - {name: bus, description: *target, rules: {is_target: true}}
      - {name: source, required: true, example: '"{{ vars.source }}"', description: The event's source.}
      - {name: type, required: true, example: '"{{ vars.type }}"', description: The event's detail type.}
      - {name: detail, type: object, description: *event}
