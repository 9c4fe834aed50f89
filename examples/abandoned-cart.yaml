# Reminds a customer of a cart after an hour, and again when it is next 9:00 where they live. An
# order for the cart cancels the run, wherever it is.
#
#   tripline connection set outbox --app smtp url=smtp://mail.example.com from=shop@example.com
name: abandoned-cart

triggers:
  abandoned:
    webhook: {}
    id: event.cart

checkpoints:
  ordered: {webhook: {}, key: event.cart}

cancel_on: {for: ordered, key: event.cart}

steps:
  - name: an-hour
    sleep: 1h

  - name: first
    email:
      connection: outbox
      to: "{{ event.email }}"
      subject: You left something in your cart
      text: "It is still there: https://shop.example.com/carts/{{ event.cart }}"

  - name: morning
    sleep: {until: "09:00", timezone: "{{ event.timezone }}"}

  - name: second
    email:
      connection: outbox
      to: "{{ event.email }}"
      subject: Your cart is waiting
      text: "Last reminder: https://shop.example.com/carts/{{ event.cart }}"
