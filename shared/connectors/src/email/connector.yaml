connections:
  - name: smtp
    title: Outgoing mail (SMTP)
    fields:
      - url
      - {name: from, label: Sender, description: "The sender, such as `Shop <shop@example.com>`. By default the user name."}
      - username
      - password
      - ca
      - {name: tls, description: "`false` sends to an `smtp://` server in the clear, with no STARTTLS."}
    address: [url, from]
    sign_ins:
      Password: [username, password]
    extras: [ca]

actions:
  - name: email
    title: Email
    description: Sends a message through an `smtp` connection.
    output: "`{message_id}`"
    icon: M3 6h18v12H3zM3 7l9 6 9-6
    synonyms: [smtp, send_mail]
    arguments: # `to` and `cc` have a check in recipients.rs.
      - {name: connection, type: connection, apps: [smtp], required: true, example: outbox, description: An smtp connection.}
      - {name: to, type: words, required: true, example: '"{{ event.email }}"', description: "An address, or a list of them. A value from an event fills one address."}
      - {name: cc, type: words, description: The same. One that gives null is left out.}
      - {name: subject, required: true, example: Your order, description: A line break in it becomes a space.}
      - {name: text, example: Thank you., description: "The message as plain text. It is required without `html`.", rules: {required_without: html}}
      - name: html
        description: The message as HTML, in which values are escaped.
        rules: {escape: {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;", "=": "&#61;"}}
