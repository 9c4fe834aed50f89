anchors:
  - &fields
    - url
    - username
    - password
    - ca
    - {name: timezone, label: Zone of times that have none, description: "The zone of times that have none, such as `UTC`."}
    - {name: writable, label: "Steps may write (true or false)", description: "`true` lets `sql` steps write. A poll never does."}
  - &sign_ins {Password: [username, password]}
  - &names {type: [string, array], items: {type: string}}
  - &connection
    name: connection
    type: connection
    apps: [postgres, mysql, sqlserver]
    required: true
    example: shop
    description: A postgres, mysql or sqlserver connection.

connections:
  - {name: postgres, title: PostgreSQL, fields: *fields, address: [url], sign_ins: *sign_ins, extras: [timezone, writable, ca]}
  - {name: mysql, title: MySQL, fields: *fields, address: [url], sign_ins: *sign_ins, extras: [timezone, writable, ca]}
  - {name: sqlserver, title: SQL Server, fields: *fields, address: [url], sign_ins: *sign_ins, extras: [timezone, writable, ca]}

actions:
  - name: sql
    definition: sql_step
    title: SQL
    description: Runs one SQL statement. It may write only through a connection with `writable`.
    output: "`{rows, count}`"
    icon: M5 6c0-4 14-4 14 0s-14 4-14 0v12c0 4 14 4 14 0V6M5 12c0 4 14 4 14 0
    arguments:
      - *connection
      - {name: query, required: true, example: select …, description: Each template in it is a bound parameter.}

sources:
  - name: sql
    title: A database table
    description: The rows of a table or a query.
    poll: {on_resume: catch_up, exact_items: true}
    one_of: [[table, query], "name the table in the query, or remove the query"]
    arguments: # `query`, `columns` and `key` have checks in syntax.rs.
      - *connection
      - {name: table, example: orders, description: "It may use vars, as may the names of columns."}
      - {name: query, example: select …, description: Each template in it is a bound parameter., rules: {reads_poll: true}}
      - name: columns
        type: words
        description: The table's columns to read; all by default.
        rules: {schema: *names, keeps_seen: true, excludes: [query, "list them after the query's `select`"]}
      - {name: key, type: words, description: The columns that identify a row., rules: {schema: *names}}
      - {name: created, description: The column that says when a row was added.}
      - {name: updated, description: The column that says when a row last changed.}
    form:
      - *connection
      - {name: table, required: true}
      - {name: rows, required: true, choices: {created: New ones, updated: New and changed ones}}
      - {name: column, label: Column with the time, required: true, example: created_at, key_from: rows}
      - {name: key, label: Key column}
