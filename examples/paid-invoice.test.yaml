workflow: paid-invoice.yaml

mocks:
  book: {rows: [], count: 1}
  team: {takes: 2s, channel: C1, ts: "1.1"}
  customer: {takes: 2s, message_id: <1@example.com>}

cases:
  - name: a payment is booked, and then both are told at once
    events:
      - &paid
        type: invoice.paid
        body:
          data:
            object:
              id: in_1
              number: A-0042
              customer: cus_1
              customer_name: Example, Inc.
              customer_email: accounts@example.com
              amount_paid: 123450
              status_transitions: {paid_at: 1799031600} # 22:00 the evening before, in New York
    expect:
      status: succeeded
      sent:
        book: [{params: [in_1, cus_1, 123450, "2027-01-04T03:00:00Z"]}]
        team: [{at: "2027-01-04T09:00:00Z", text: "Example, Inc. paid $1,234.50 on January 3, 2027."}]
        customer:
          - at: "2027-01-04T09:00:00Z"
            to: [accounts@example.com]
            text: We received $1,234.50 on January 3, 2027. Thank you.

  - name: an invoice that Stripe sends twice is booked once
    events: [*paid, {<<: *paid, after: 1h}]
    expect: {outcomes: [started, duplicate], calls: {book: 1, team: 1, customer: 1}}

  - name: nobody is told of a payment that could not be booked
    events: [*paid]
    mocks: {book: {error: relation "payments" does not exist}}
    expect: {status: failed, calls: {team: 0, customer: 0}}
