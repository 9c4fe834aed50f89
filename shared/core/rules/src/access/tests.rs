use std::time::Duration;

use super::*;
use crate::tests::at;
use crate::{ListenerState, Live};

const ROLES: [Role; 5] = [Role::Viewer, Role::Operator, Role::Developer, Role::Admin, Role::Owner];

fn actor(role: Role) -> Actor {
    Actor { name: format!("the-{role}"), role, key: None }
}

/// One member of each role.
fn team() -> Team {
    let member = |role| (actor(role).name, Member { role, created_at: at(0) });
    Team { members: ROLES.map(member).into(), ..Team::default() }
}

fn key(holder: KeyHolder) -> ApiKey {
    let (name, hash, created_by) = ("new".to_owned(), "hash".to_owned(), String::new());
    ApiKey { name, holder, hash, created_at: at(0), created_by }
}

#[test]
fn nobody_reaches_above_their_own_role() {
    for (held, role) in ROLES.into_iter().flat_map(|held| ROLES.map(|role| (held, role))) {
        let (by, other) = (actor(held), actor(role).name);
        let results = [
            team().add_member(&by, "new", Member { role, created_at: at(0) }),
            team().set_role(&by, "the-viewer", role).map(drop),
            team().set_role(&by, &by.name, role).map(drop),
            team().set_role(&by, &other, Role::Viewer).map(drop),
            team().remove_member(&by, &other),
            team().add_key(&by, "id", key(KeyHolder::Organisation(role))),
        ];
        let may = held >= Role::Admin && held >= role;
        assert_eq!(results.map(|it| it.is_ok()), [may; 6], "{held} and {role}");
        let personal = team().add_key(&by, "id", key(KeyHolder::Member(other)));
        assert_eq!(personal.is_ok(), held == role || held == Role::Owner, "{held} for {role}");
    }
}

#[test]
fn whoever_takes_a_name_inherits_nothing() {
    let (mut team, owner, name) = (team(), Actor::host_owner(), "the-admin");
    team.set_limit(&owner, (Asset::Secret, "S"), Some(&[name.to_owned()].into())).unwrap();
    team.insert_key("id", key(KeyHolder::Member(name.to_owned()))).unwrap();
    assert!(
        team.check_asset(name, Asset::Secret, "S").is_ok() && team.actor_with("hash").is_some()
    );

    team.remove_member(&owner, name).unwrap();
    team.add_member(&owner, name, Member { role: Role::Admin, created_at: at(1) }).unwrap();
    assert!(team.check_asset(name, Asset::Secret, "S").is_err());
    assert_eq!(team.actor_with("hash"), None);
    assert!(team.check_asset(name, Asset::Connection, "S").is_ok());
}

#[test]
fn a_stop_ends_the_timers_but_keeps_the_place_of_a_poll() {
    let file = "{name: w, triggers: {hand: {manual: {}}, feed: {poll: {feed: 'http://a.test'}}}, \
                checkpoints: {c: {webhook: {}}}, steps: [{name: s, log: x}]}";
    let workflow = Workflow::parse(file, &tripline_connectors::catalogue()).unwrap();
    let empty = WorkflowRecord::new("w", "id".into(), at(0));
    let (mut before, live) = (empty.clone(), Live { version: 1, file: String::new() });
    before.go_live(&workflow, live, ("gone", None), Duration::ZERO, at(0)).unwrap();
    before.conclude(&empty, at(0));

    let mut record = before.clone();
    assert_eq!(team().stop_triggers(&mut record, &workflow), ["feed"]);
    record.conclude(&before, at(9));
    let (old, new) = (&before.listeners["feed"], &record.listeners["feed"]);
    assert_eq!(new.state(false), Some(ListenerState::Stopped));
    assert!(new.epoch > old.epoch && new.resumed_at == old.resumed_at);
    assert!(team().stop_triggers(&mut record, &workflow).is_empty());
}
