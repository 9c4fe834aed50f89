connections:
  - name: http
    title: HTTP API
    fields:
      - base_url
      - token
      - username
      - name: password
        label: Password
        secret: true
        description: The user's password, for Basic authentication.
        when_empty: Leave it empty if the user name is an API key.
      - token_url
      - authorize_url
      - client_id
      - client_secret
      - refresh_token
      - scope
      - audience
    address: [base_url]
    sign_ins:
      None: []
      Token: [token]
      Password: [username, password]
      OAuth client: [token_url, authorize_url, client_id, client_secret, refresh_token, scope, audience]

actions:
  - name: http
    description: Sends a request; by default a POST of the event.
    output: "`{status, headers, body}`"
    icon: M3 12a9 9 0 1 0 18 0a9 9 0 1 0 -18 0M3 12h18M12 3c-4.5 5-4.5 13 0 18M12 3c4.5 5 4.5 13 0 18
    is_request: true

sources:
  - name: http
    title: A JSON API
    description: A JSON API; by default a GET.
    is_request: true
    definition: polled_request
    poll: {paged: true}
    form:
      - {name: connection, type: connection, apps: [http]}
      - {name: url, label: URL, required: true, description: "With a connection, a path under its base URL."}
      - {name: items, example: $.orders, description: A JSONPath to the list in the answer.}
