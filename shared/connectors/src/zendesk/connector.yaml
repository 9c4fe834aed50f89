anchors:
  - &locale {name: locale, matching: exact, example: en-us, description: The article's language.}
  - &brand_id {name: brand_id, matching: exact, example: "3001", description: The brand's id.}
  - &status {name: status, matching: exact, example: open, description: The ticket's status.}
  - &priority {name: priority, matching: exact, example: urgent, description: The ticket's priority.}
  - &group_id {name: group_id, matching: exact, example: "2001", description: The id of the ticket's group.}
  - &ticket {id: "17", subject: "Where is my order?", status: OPEN, priority: URGENT, group_id: "2001", brand_id: "3001"}

connections:
  - name: zendesk
    title: Zendesk
    fields:
      - token
      - client_secret
      - refresh_token
      - client_id
      - {name: subdomain, label: Subdomain, is_address: true, description: "The first part of `acme.zendesk.com`."}
      - name: email
        label: Admin's email, for an API token
        description: An admin's address, which makes `token` an API token.
        qualifies: token
      - name: grant
        label: "Grant: client_credentials, to need no browser"
        description: With `client_credentials`, the OAuth client signs in as itself.
      - base_url
    address: [subdomain]
    sign_ins: {"OAuth, in a browser": [client_id, client_secret], Token: [token, email]}
    extras: [grant, base_url]

app:
  push: {preset: zendesk}
  events:
    - name: article.published
      description: An article was published.
      filters: [*locale, *brand_id]
      sample:
        type: "zen:event-type:article.published"
        id: "00000000-0000-4000-8000-000000000017"
        time: "2027-01-01T09:30:00Z"
        subject: "zen:article:501"
        detail: {id: "501", brand_id: "3001"}
        event: {title: Returning an order, locale: en-us, section_id: "401"}
    - name: ticket.created
      description: A ticket was created.
      filters: [*status, *priority, *group_id, *brand_id]
      sample:
        type: "zen:event-type:ticket.created"
        id: "00000000-0000-4000-8000-000000000017"
        time: "2027-01-01T09:30:00Z"
        subject: "zen:ticket:17"
        detail: *ticket
        event: {}
    - name: ticket.updated
      description: A field of a ticket changed, or it has a new comment.
      filters: [*status, *priority, *group_id, *brand_id]
      sample:
        type: "zen:event-type:ticket.status_changed"
        id: "00000000-0000-4000-8000-000000000017"
        time: "2027-01-01T09:30:00Z"
        subject: "zen:ticket:17"
        detail: *ticket
        event: {previous: NEW, current: OPEN}
