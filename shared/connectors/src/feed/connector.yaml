sources:
  - name: feed
    title: A feed
    description: An RSS, Atom or JSON feed.
    synonyms: [rss, atom]
    is_request: true
    definition: request
    poll:
      ids_may_repeat: true
      former_fields: [id, title, link, published, updated, summary, content]
    form:
      - {name: url, label: Feed's URL, required: true}
