anchors:
  - &connection {name: connection, type: connection, apps: [imap], required: true, example: inbox, description: An imap connection.}

connections:
  - name: imap
    title: Mailbox (IMAP)
    fields:
      - url
      - username
      - password
      - ca
      - {name: tls, description: "`false` allows signing in to an `imap://` server that offers no STARTTLS."}
      - token
      - token_url
      - authorize_url
      - client_id
      - client_secret
      - refresh_token
      - scope
    address: [url, username]
    sign_ins:
      Password: [password]
      Token: [token]
      OAuth client: [token_url, authorize_url, client_id, client_secret, refresh_token, scope]
    extras: [ca]

sources:
  - name: mail
    title: A mailbox
    description: The new and the unread mail in an IMAP folder.
    synonyms: [imap, email]
    poll:
      start: all
      on_resume: catch_up
      exact_items: true
      marks_items: true # As read.
      former_fields: [id, from, from_name, to, subject, date, text, attachments, truncated, message_id, thread_id, labels]
    arguments:
      - *connection
      - {name: folder, default: INBOX, description: INBOX by default.}
      - name: filter
        type: section
        description: Other mail is left unread.
        arguments:
          - {name: from, description: Text in the sender.}
          - {name: subject, description: Text in the subject.}
    form:
      - *connection
      - {name: folder, label: Mail folder, example: INBOX}
      - {name: filter, type: section, arguments: [{name: from}, {name: subject}]}
