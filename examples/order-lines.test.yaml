workflow: order-lines.yaml

connections:
  erp: {concurrency: 8}

mocks:
  reserve: {status: 201, body: {id: R1}}
  lines: {takes: 50ms, status: 201, body: {id: L1}}
  confirm: {}
  undo: {status: 204}
  alert: {}

cases:
  - name: 200 lines go five at a time
    events:
      - &order {computed: "{'id': 7, 'lines': lists.range(200).map(n, {'sku': n})}"}
    expect:
      status: succeeded
      calls: {lines: 200, undo: 0, alert: 0}
      at_once: {lines: 5}
      sent: {confirm: [{body: {lines: 200}}]}

  - name: three orders together keep to the connection's limit
    events:
      - *order
      - computed: "{'id': 8, 'lines': lists.range(200).map(n, {'sku': n})}"
      - computed: "{'id': 9, 'lines': lists.range(200).map(n, {'sku': n})}"
    expect:
      runs: [{status: succeeded}, {status: succeeded}, {status: succeeded}]
      calls: {lines: 600}
      at_once: {lines: 8}

  - name: a line that is refused undoes the reservation and alerts
    events: [*order]
    mocks:
      lines: [{body: {id: L1}}, {status: 422, body: {reason: no such article}}, {body: {id: L3}}]
    expect:
      status: failed
      error: {contains: no such article}
      calls: {confirm: 0}
      sent:
        undo: [{method: DELETE, url: /reservations/R1}]
        alert: [{text: {contains: "Order 7 failed at lines"}}]

  - name: with no reservation there is nothing to undo
    events: [*order]
    mocks: {reserve: {status: 409}}
    expect: {status: failed, calls: {lines: 0, undo: 0, alert: 1}}
