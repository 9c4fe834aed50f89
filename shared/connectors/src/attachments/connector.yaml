actions:
  - name: save_attachments
    description: Saves an event's attachments to S3, or on the run's agent.
    output: "`{files}`"
    icon: M6 3h8l5 5v13H6zM14 3v5h5
    capabilities:
      on_agent: true
      unless_target: s3://
      attachments:
        named_by: [id, subject, date, attachments]
        told_apart_by: [fingerprint, from, to, subject, date, text, attachments]
    arguments:
      - name: to # This and `id` have checks in mod.rs.
        required: true
        example: s3://my-bucket/mail
        description: An s3:// prefix, or a folder of the run's agent. Its start may use vars, and nothing else.
      - {name: id, description: The mail's id; by default the event's own attachments are saved.}
      - {name: pattern, description: "Only files whose names match, such as *.pdf."}
