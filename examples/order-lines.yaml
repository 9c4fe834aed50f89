# Reserves an order in an ERP, and books its lines five at a time. If one is refused, the reservation
# is undone and the team is told. The connection's limit holds for all workflows together.
#
#   tripline connection set erp --app http base_url=https://erp.example.com concurrency=8
#   tripline connection set slack --app slack
name: order-lines

triggers:
  placed:
    webhook: {}
    id: event.id

steps:
  - name: reserve
    http: {connection: erp, url: /reservations, json: {order: "{{ event.id }}"}}
    output: result.body.id

  - name: lines
    for_each: event.lines
    concurrency: 5
    http: {connection: erp, url: "/reservations/{{ steps.reserve }}/lines"}
    output: result.body.id

  - name: confirm
    http: {connection: erp, url: "/reservations/{{ steps.reserve }}/confirm", json: {lines: "{{ size(steps.lines) }}"}}

on_failure:
  # Side by side, so that the alert goes out even if the ERP is what is down.
  - name: recover
    parallel:
      - name: undo
        if: steps.reserve != null
        http: {connection: erp, method: DELETE, url: "/reservations/{{ steps.reserve }}"}
      - name: alert
        slack:
          connection: slack
          channel: "#orders"
          text: "Order {{ event.id }} failed at {{ error.step }}: {{ error.message }}"
