# Writes a row for each invoice that Stripe reports as paid, then tells Slack and the customer at once.
#
#   tripline secret set STRIPE_HOOK
#   tripline connection set ledger --app postgres url=postgres://billing@db.example.com/ledger writable=true
#   tripline connection set slack --app slack
#   tripline connection set outbox --app smtp url=smtp://mail.example.com from=billing@example.com
name: paid-invoice

triggers:
  paid:
    webhook: {provider: stripe, secret: STRIPE_HOOK, types: [invoice.paid]}
    items: $.data.object
    id: event.id

steps:
  - name: book
    sql:
      connection: ledger
      query: |
        insert into payments (invoice, customer, cents, paid_at)
        values ({{ event.id }}, {{ event.customer }}, {{ event.amount_paid }}, {{ timestamp(event.status_transitions.paid_at) }})
        on conflict (invoice) do nothing

  - name: shown
    set:
      amount: "{{ '$%,.2f'.format([event.amount_paid / 100.0]) }}"
      date: "{{ timestamp(event.status_transitions.paid_at).format('%B %-d, %Y', 'America/New_York') }}"

  - name: tell
    parallel:
      - name: team
        slack:
          connection: slack
          channel: "#billing"
          text: "{{ event.customer_name }} paid {{ steps.shown.amount }} on {{ steps.shown.date }}."
      - name: customer
        email:
          connection: outbox
          to: "{{ event.customer_name }} <{{ event.customer_email }}>"
          subject: "Receipt for invoice {{ event.number }}"
          text: "We received {{ steps.shown.amount }} on {{ steps.shown.date }}. Thank you."
