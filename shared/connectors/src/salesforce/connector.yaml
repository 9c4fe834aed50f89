anchors:
  - &wrong "{value} is not an API name"
  - &cure "write names like `Invoice__c`, and several as a list: `[Name, Owner.Email]`"

connections:
  - name: salesforce
    title: Salesforce
    fields: [token, client_secret, refresh_token, client_id, base_url]
    sign_ins: {"OAuth, in a browser": [client_id, client_secret], Token: [token]}
    extras: [base_url]

app:
  poll: {on_resume: catch_up}
  arguments:
    - name: object
      required: true
      example: Opportunity
      description: "Salesforce only: the object's API name."
      rules:
        format: {pattern: "^[A-Za-z0-9_]{1,255}$", message: *wrong, help: *cure}
    - name: fields
      type: words
      description: "Salesforce only: the fields to read."
      rules:
        format: {pattern: "^[A-Za-z0-9_.]{1,255}$", message: *wrong, help: *cure}
        keeps_seen: true
  form:
    - {name: object, required: true, example: Opportunity}
    - {name: fields, type: words, description: Separated by commas.}
  events:
    - name: record.created
      description: A record of `object` was created.
      filters: []
      sample:
        Id: "006000000000001AAA"
        Name: Renewal
        StageName: Closed Won
        CreatedDate: "2027-01-01T09:30:00.000+0000"
        SystemModstamp: "2027-01-01T09:30:00.000+0000"
    - name: record.updated
      description: A record of `object` changed.
      filters: []
      sample:
        Id: "006000000000001AAA"
        Name: Renewal
        StageName: Closed Won
        CreatedDate: "2027-01-01T09:30:00.000+0000"
        SystemModstamp: "2027-01-02T14:00:00.000+0000"
