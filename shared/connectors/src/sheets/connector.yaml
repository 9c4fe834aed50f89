connections:
  - name: sheets
    title: Google Sheets
    fields: [token, client_secret, refresh_token, client_id, base_url]
    sign_ins: {"OAuth, in a browser": [client_id, client_secret], Token: [token]}
    extras: [base_url]

app:
  poll: {every: 10m}
  events:
    - name: row.added
      description: A row was added.
      filters:
        - {name: spreadsheet, required: true, matching: setting, example: "1aBcD2eFgH", description: Its id or its URL.}
        - {name: sheet, matching: setting, example: Orders, description: The tab's name.}
        - {name: key, matching: setting, example: Order, description: The column that identifies a row.}
        - {name: where, type: map, matching: exact, example: "{Status: Approved}", description: Columns and their values.}
      sample: {row: 2, values: {Order: A-17, Status: Approved}}
