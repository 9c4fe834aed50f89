anchors:
  - &repository
    name: repository
    required: true
    matching: exact
    example: example/shop
    description: "The repository, as owner/name."
    rules:
      format:
        pattern: ^[A-Za-z0-9_-]{1,100}/[A-Za-z0-9_.-]{1,100}$
        message: "`repository` must be an owner and a name"
        help: "write it like `example/shop`"
  - &branch
    name: branch
    matching: exact
    example: main
    description: "The branch; for a pull request, its base."
    rules: {excludes: [tag, write a trigger for each]}
  - &tag {name: tag, matching: exact, example: v1.2.0, description: The tag.}
  - &sender {name: sender, matching: exact, example: release-bot, description: The login of who did it.}
  - &label {name: label, matching: exact, example: bug, description: The name of a label.}
  - &shop {name: shop, full_name: example/shop}
  - &bot {login: release-bot}
  - &commit {id: "5d41402abc4b2a76b9719d911017c592ae0f3c1d", message: Round totals}
  - &issue {number: 41, title: Totals are a cent off, state: open, labels: [{name: bug}]}
  - &pull {number: 42, title: Round totals, state: open, labels: [{name: bug}], head: {ref: round-totals}, base: {ref: main}}
  - &comment {id: 7001, body: This also affects refunds.}
  - &result {id: 9001, head_branch: main, status: completed, conclusion: success}

connections:
  - name: github
    title: GitHub
    fields: [token, client_secret, refresh_token, client_id, base_url]
    sign_ins: {"OAuth, in a browser": [client_id, client_secret], Token: [token]}
    extras: [base_url]

app:
  push: {preset: github}
  events:
    - name: push
      description: Commits or a tag were pushed.
      filters: [*repository, *branch, *tag, *sender]
      sample:
        ref: refs/heads/main
        after: "5d41402abc4b2a76b9719d911017c592ae0f3c1d"
        commits: [*commit]
        head_commit: *commit
        repository: *shop
        sender: *bot
    - name: create
      description: A branch or a tag was created.
      filters: [*repository, *branch, *tag, *sender]
      sample: {ref: round-totals, ref_type: branch, repository: *shop, sender: *bot}
    - name: delete
      description: A branch or a tag was deleted.
      filters: [*repository, *branch, *tag, *sender]
      sample: {ref: round-totals, ref_type: branch, repository: *shop, sender: *bot}
    - name: issues
      description: An issue changed.
      actions: [opened, assigned, closed, deleted, demilestoned, edited, field_added, field_removed, labeled, locked,
        milestoned, pinned, reopened, transferred, typed, unassigned, unlabeled, unlocked, unpinned, untyped]
      filters: [*repository, *label, *sender]
      sample: {issue: *issue, action: opened, repository: *shop, sender: *bot}
    - name: issue_comment
      description: A comment on an issue or a pull request.
      actions: [created, deleted, edited, pinned, unpinned]
      filters: [*repository, *label, *sender]
      sample: {issue: *issue, comment: *comment, action: created, repository: *shop, sender: *bot}
    - name: issue_dependencies
      description: What blocks an issue changed.
      actions: [blocked_by_added, blocked_by_removed, blocking_added, blocking_removed]
      filters: [*repository, *sender]
      sample: {action: blocked_by_added, repository: *shop, sender: *bot}
    - name: sub_issues
      description: An issue's parent or children changed.
      actions: [sub_issue_added, sub_issue_removed, parent_issue_added, parent_issue_removed]
      filters: [*repository, *sender]
      sample: {action: sub_issue_added, repository: *shop, sender: *bot}
    - name: pull_request
      description: A pull request changed.
      actions: [opened, assigned, auto_merge_disabled, auto_merge_enabled, closed, converted_to_draft, demilestoned,
        dequeued, edited, enqueued, labeled, locked, milestoned, ready_for_review, reopened, review_request_removed,
        review_requested, stacked, synchronize, unassigned, unlabeled, unlocked]
      filters: [*repository, *branch, *label, *sender]
      sample: {number: 42, pull_request: *pull, action: opened, repository: *shop, sender: *bot}
    - name: pull_request_review
      description: A review of a pull request.
      actions: [submitted, dismissed, edited]
      filters: [*repository, *branch, *label, *sender]
      sample: {pull_request: *pull, review: {state: approved}, action: submitted, repository: *shop, sender: *bot}
    - name: pull_request_review_comment
      description: A comment on a pull request's diff.
      actions: [created, deleted, edited]
      filters: [*repository, *branch, *label, *sender]
      sample: {pull_request: *pull, comment: *comment, action: created, repository: *shop, sender: *bot}
    - name: pull_request_review_thread
      description: A thread on a pull request's diff.
      actions: [resolved, unresolved]
      filters: [*repository, *branch, *label, *sender]
      sample: {pull_request: *pull, thread: {comments: [*comment]}, action: resolved, repository: *shop, sender: *bot}
    - name: merge_group
      description: A group in a merge queue.
      actions: [checks_requested, destroyed]
      filters: [*repository, *sender]
      sample: {action: checks_requested, repository: *shop, sender: *bot}
    - name: commit_comment
      description: A comment on a commit.
      actions: [created]
      filters: [*repository, *sender]
      sample: {comment: *comment, action: created, repository: *shop, sender: *bot}
    - name: discussion
      description: A discussion changed.
      actions: [created, answered, category_changed, closed, deleted, edited, labeled, locked, pinned, reopened,
        transferred, unanswered, unlabeled, unlocked, unpinned]
      filters: [*repository, *label, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: discussion_comment
      description: A comment on a discussion.
      actions: [created, deleted, edited]
      filters: [*repository, *label, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: label
      description: A label changed.
      actions: [created, archived, deleted, edited, unarchived]
      filters: [*repository, *label, *sender]
      sample: {label: {name: bug}, action: created, repository: *shop, sender: *bot}
    - name: milestone
      description: A milestone changed.
      actions: [created, closed, deleted, edited, opened]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: release
      description: A release changed.
      actions: [published, created, deleted, edited, prereleased, released, unpublished]
      filters: [*repository, *tag, *sender]
      sample:
        release: {tag_name: v1.2.0, name: "1.2.0", prerelease: false}
        action: published
        repository: *shop
        sender: *bot
    - name: package
      description: A package was published or updated.
      actions: [published, updated]
      filters: [*repository, *sender]
      sample: {action: published, repository: *shop, sender: *bot}
    - name: registry_package
      description: The older form of `package`.
      actions: [published, updated]
      filters: [*repository, *sender]
      sample: {action: published, repository: *shop, sender: *bot}
    - name: workflow_run
      description: A run of GitHub Actions.
      actions: [completed, in_progress, requested]
      filters: [*repository, *branch, *sender]
      sample: {workflow_run: *result, action: completed, repository: *shop, sender: *bot}
    - name: workflow_job
      description: A job of GitHub Actions.
      actions: [completed, in_progress, queued, waiting]
      filters: [*repository, *branch, *sender]
      sample: {workflow_job: *result, action: completed, repository: *shop, sender: *bot}
    - name: check_run
      description: A check of a commit.
      actions: [completed, created]
      filters: [*repository, *branch, *sender]
      sample: {action: completed, repository: *shop, sender: *bot}
    - name: check_suite
      description: All of one app's checks of a commit.
      actions: [completed]
      filters: [*repository, *branch, *sender]
      sample: {check_suite: *result, action: completed, repository: *shop, sender: *bot}
    - name: status
      description: A commit's status changed.
      filters: [*repository, *branch, *sender]
      sample:
        sha: "5d41402abc4b2a76b9719d911017c592ae0f3c1d"
        context: build
        state: success
        repository: *shop
        sender: *bot
    - name: deployment
      description: A deployment was created.
      actions: [created]
      filters: [*repository, *branch, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: deployment_status
      description: A deployment has a new status.
      actions: [created]
      filters: [*repository, *branch, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: page_build
      description: A Pages site was built.
      filters: [*repository, *sender]
      sample: {repository: *shop, sender: *bot}
    - name: gollum
      description: A wiki page changed.
      filters: [*repository, *sender]
      sample: {repository: *shop, sender: *bot}
    - name: fork
      description: The repository was forked.
      filters: [*repository, *sender]
      sample: {repository: *shop, sender: *bot}
    - name: star
      description: A star was added or removed.
      actions: [created, deleted]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: watch
      description: A star was added.
      actions: [started]
      filters: [*repository, *sender]
      sample: {action: started, repository: *shop, sender: *bot}
    - name: member
      description: A collaborator changed.
      actions: [added, edited, removed]
      filters: [*repository, *sender]
      sample: {action: added, repository: *shop, sender: *bot}
    - name: team_add
      description: A team was given access.
      filters: [*repository, *sender]
      sample: {repository: *shop, sender: *bot}
    - name: public
      description: The repository became public.
      filters: [*repository, *sender]
      sample: {repository: *shop, sender: *bot}
    - name: repository
      description: The repository itself changed.
      actions: [edited, archived, deleted, privatized, publicized, renamed, transferred, unarchived]
      filters: [*repository, *sender]
      sample: {action: edited, repository: *shop, sender: *bot}
    - name: repository_import
      description: An import ended.
      filters: [*repository, *sender]
      sample: {repository: *shop, sender: *bot}
    - name: repository_ruleset
      description: A ruleset changed.
      actions: [created, deleted, edited]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: branch_protection_rule
      description: A branch protection rule changed.
      actions: [created, deleted, edited]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: branch_protection_configuration
      description: Branch protection was switched.
      actions: [enabled, disabled]
      filters: [*repository, *sender]
      sample: {action: enabled, repository: *shop, sender: *bot}
    - name: custom_property_values
      description: The repository's custom properties changed.
      actions: [updated]
      filters: [*repository, *sender]
      sample: {action: updated, repository: *shop, sender: *bot}
    - name: deploy_key
      description: A deploy key changed.
      actions: [created, deleted]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: security_and_analysis
      description: A security feature was switched.
      filters: [*repository, *sender]
      sample: {repository: *shop, sender: *bot}
    - name: repository_advisory
      description: A security advisory.
      actions: [published, reported]
      filters: [*repository, *sender]
      sample: {action: published, repository: *shop, sender: *bot}
    - name: code_scanning_alert
      description: An alert from code scanning.
      actions: [created, appeared_in_branch, closed_by_user, fixed, reopened, reopened_by_user, updated_assignment]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: dependabot_alert
      description: An alert about a dependency.
      actions: [created, assignees_changed, auto_dismissed, auto_reopened, dismissed, fixed, reintroduced, reopened]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: secret_scanning_alert
      description: An alert from secret scanning.
      actions: [created, assigned, metadata_created, metadata_removed, publicly_leaked, reopened, resolved,
        unassigned, validated]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: secret_scanning_alert_location
      description: A known secret was found in another place.
      actions: [created]
      filters: [*repository, *sender]
      sample: {action: created, repository: *shop, sender: *bot}
    - name: secret_scanning_scan
      description: A scan for secrets ended.
      actions: [completed]
      filters: [*repository, *sender]
      sample: {action: completed, repository: *shop, sender: *bot}
