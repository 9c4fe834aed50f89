workflow: abandoned-cart.yaml

mocks: {first: {}, second: {}}

cases:
  - name: reminded after an hour, and at 9:00 in the customer's zone
    at: 2027-03-13T20:00:00Z # New York's clocks go forward in the night
    events:
      - &cart {trigger: abandoned, body: {cart: c1, email: customer@example.com, timezone: America/New_York}}
    expect:
      status: succeeded
      sent:
        first: [{at: "2027-03-13T21:00:00Z", to: [customer@example.com]}]
        second: [{at: "2027-03-14T13:00:00Z"}]

  - name: an order within the hour stops both
    events: [*cart, {after: 20m, trigger: ordered, body: {cart: c1}}]
    expect: {outcomes: [started, resumed], status: cancelled, calls: {first: 0, second: 0}}

  - name: an order after the first stops the second
    events: [*cart, {after: 2h, trigger: ordered, body: {cart: c1}}]
    expect: {status: cancelled, calls: {first: 1, second: 0}}

  - name: another cart's order stops nothing
    events: [*cart, {after: 20m, trigger: ordered, body: {cart: c2}}]
    expect: {outcomes: [started, no_listener], status: succeeded, calls: {first: 1, second: 1}}
