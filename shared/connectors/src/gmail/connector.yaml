connections:
  - name: gmail
    title: Gmail
    fields: [token, client_secret, refresh_token, client_id, base_url]
    sign_ins: {"OAuth, in a browser": [client_id, client_secret], Token: [token]}
    extras: [base_url]

app:
  poll:
    every: 10m
    exact_items: true
    former_fields: [id, from, from_name, to, subject, date, text, attachments, truncated, message_id, thread_id, labels]
  events:
    - name: mail.received
      description: A mail came.
      filters:
        - {name: from, matching: part, example: billing@example.com, description: Text in the sender.}
        - {name: to, matching: part, example: accounts@example.com, description: Text in a recipient.}
        - {name: subject, matching: part, example: Invoice, description: Text in the subject.}
        - {name: label, matching: exact, example: Suppliers, description: "The name of a label, in any letter case."}
      sample:
        id: "19b7a0c3d4e5f601"
        from: billing@example.com
        to: [accounts@example.com]
        thread_id: "19b7a0c3d4e5f601"
        labels: [INBOX]
        from_name: Billing
        subject: Invoice 2027-001
        date: "2027-01-01T09:30:00Z"
        message_id: "2027-001@example.com"
        cc: []
        reply_to: [sales@example.com]
        text: The invoice is attached.
        html: "<p>The invoice is attached.</p>"
        truncated: false
        attachments: [{name: invoice.pdf, content_type: application/pdf, size: 48211}]
