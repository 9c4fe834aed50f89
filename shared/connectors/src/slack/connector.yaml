anchors:
  - &channel {name: channel, matching: exact, example: "\"#orders\"", description: The channel's name or id.}
  - &user {name: user, matching: exact, example: U0000000001, description: The id of who did it.}
  - &reaction {name: reaction, matching: exact, example: eyes, description: The emoji's name.}

connections:
  - name: slack
    title: Slack
    fields:
      - token
      - client_secret
      - refresh_token
      - name: signing_secret
        label: Signing secret
        secret: true
        description: What Slack signs its deliveries with. A connection that only posts needs none.
      - client_id
      - base_url
    sign_ins: {"OAuth, in a browser": [client_id, client_secret], Token: [token]}
    extras: [signing_secret, base_url]

app:
  push: {preset: slack, shared_secret: signing_secret}
  events:
    - name: message
      description: A message in a channel that the bot is in.
      filters: [*channel, *user]
      sample:
        type: message
        channel: C0000000001
        user: U0000000001
        text: Order A-17 is late
        ts: "1798761600.000100"
    - name: mention
      description: A message that mentions the bot.
      filters: [*channel, *user]
      sample:
        type: app_mention
        channel: C0000000001
        user: U0000000001
        text: "<@U0000000002> where is A-17?"
        ts: "1798761600.000100"
    - name: reaction
      description: A reaction was added.
      filters: [*channel, *user, *reaction]
      sample:
        type: reaction_added
        user: U0000000001
        reaction: eyes
        item: {type: message, channel: C0000000001, ts: "1798761600.000100"}

actions:
  - name: slack
    description: Posts a message as the bot.
    output: "`{channel, ts}`"
    icon: M4 5h16v11H10l-6 4z
    arguments:
      - {name: connection, type: connection, apps: [slack], required: true, example: slack, description: A slack connection.}
      - {name: channel, required: true, example: '"#orders"', description: The channel's name or id.}
      - name: text
        required: true
        example: A new order
        description: Values in it cannot become mentions.
        rules: {escape: {"&": "&amp;", "<": "&lt;", ">": "&gt;"}}
