//! Which ARNs the steps may reach. It mirrors the step role's policy, so that a publish is refused
//! with a reason instead of a run being denied later.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Arn {
    pub partition: String,
    pub service: String,
    pub region: String,
    pub account: String,
    pub resource: String,
}

impl Arn {
    /// One regional resource, so no wildcards. The region becomes part of a host name.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let parts: Vec<_> = text.splitn(6, ':').collect();
        let ["arn", partition, service, region, account, resource] = parts[..] else { return None };
        let made_of = |part: &str, marks: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let valid = [partition, service, region].iter().all(|part| made_of(part, "-"))
            && (account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit()))
            && made_of(resource, "-_.:/$");
        valid.then(|| Self {
            partition: partition.into(),
            service: service.into(),
            region: region.into(),
            account: account.into(),
            resource: resource.into(),
        })
    }
}

impl fmt::Display for Arn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition, service, region, account, resource } = self;
        write!(f, "arn:{partition}:{service}:{region}:{account}:{resource}")
    }
}

/// The kind of resource that a step calls.
pub(super) struct Kind {
    pub service: &'static str,
    pub resource_prefix: &'static str,
}

#[derive(Clone, Debug)]
pub struct Targets {
    allowed: Vec<String>,
    own: Vec<String>,
}

impl Targets {
    /// The ARNs may hold IAM's wildcards, `*` and `?`.
    pub fn new(allowed: Vec<String>) -> Self {
        Self { allowed, own: Vec::new() }
    }

    /// Keeps the stack's own resources out of reach, however wide the list is.
    pub fn except(self, own: Vec<String>) -> Self {
        Self { own, ..self }
    }

    pub(super) fn permit(&self, kind: &Kind, target: &str) -> Result<Arn, String> {
        let Kind { service, resource_prefix } = kind;
        let arn = Arn::parse(target)
            .filter(|arn| arn.service == *service && arn.resource.starts_with(resource_prefix))
            .ok_or_else(|| {
                format!(
                    "`{}` is not a full ARN of the form arn:aws:{service}:REGION:ACCOUNT:{resource_prefix}NAME",
                    target.escape_debug()
                )
            })?;
        // What follows a colon is a function's version or alias.
        self.check(target, ':', target).map(|()| arn)
    }

    /// An own resource covers what follows it after `separator`. A refusal names `shown`.
    pub(super) fn check(&self, arn: &str, separator: char, shown: &str) -> Result<(), String> {
        let is_own = |own: &String| {
            arn.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with(separator))
        };
        if self.own.iter().any(is_own) {
            return Err(format!(
                "{shown} is part of tripline's own stack, which no step may reach"
            ));
        }
        if !self.allowed.iter().any(|pattern| matches(pattern.as_bytes(), arn.as_bytes())) {
            return Err(format!(
                "{shown} is not among the ARNs that steps may reach; ask the operator to list it \
                 (in the stack's StepTargets parameter, or with --allow-arn on a local server)"
            ));
        }
        Ok(())
    }

    /// The entries that name one resource each.
    pub(super) fn exact(&self) -> impl Iterator<Item = Arn> {
        self.allowed.iter().filter_map(|entry| Arn::parse(entry))
    }
}

/// Only the last `*` is ever tried again, so the work is at most the product of the two lengths.
fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut p, mut t) = (0, 0);
    let mut last_star = None;
    while t < text.len() {
        match (pattern.get(p), last_star) {
            (Some(b'*'), _) => {
                p += 1;
                last_star = Some((p, t));
            }
            (Some(&wanted), _) if wanted == b'?' || wanted == text[t] => (p, t) = (p + 1, t + 1),
            (_, Some((after_star, swallowed))) => {
                (p, t) = (after_star, swallowed + 1);
                last_star = Some((p, t));
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&left| left == b'*')
}

#[cfg(test)]
mod tests {
    use super::*;

    const FUNCTIONS: &str = "arn:aws:lambda:eu-west-1:111122223333:function";

    #[track_caller]
    fn check(listed: &str, target: &str, want: Result<(), &str>) {
        let full = |text: &str| text.replace('@', FUNCTIONS);
        let targets = Targets::new(vec![full(listed)]).except(vec![full("@:tripline-api")]);
        let kind = Kind { service: "lambda", resource_prefix: "function:" };
        match (targets.permit(&kind, &full(target)), want) {
            (Ok(arn), Ok(())) => assert_eq!(arn.to_string(), full(target)),
            (Err(message), Err(part)) => assert!(message.contains(part), "{message}"),
            (got, want) => panic!("got {got:?}, wanted {want:?}"),
        }
    }

    #[test]
    fn only_listed_arns_are_permitted() {
        check("@:bill", "@:bill", Ok(()));
        check("@:bill", "@:billing", Err("StepTargets"));
        check("@:bill", "@:bill:live", Err("StepTargets"));
        check("@:bill*", "@:bill", Ok(()));
        check("@:bill*", "@:bill:$LATEST", Ok(()));
        check("@:b?ll", "@:bell", Ok(()));
        check("@:b?ll", "@:bll", Err("StepTargets"));
        check("@:*-prod", "@:a-prod-b-prod", Ok(()));
        check("@:*-prod", "@:a-prod-b", Err("StepTargets"));
        check("arn:aws:lambda:*:111122223333:function:*", "@:bill", Ok(()));
        check("arn:aws:lambda:*:444455556666:function:*", "@:bill", Err("StepTargets"));
    }

    #[test]
    fn the_stack_is_out_of_reach_of_any_list() {
        check("*", "@:tripline-api", Err("own stack"));
        check("*", "@:tripline-api:$LATEST", Err("own stack"));
        check("*", "@:tripline-api-client", Ok(()));
    }

    #[test]
    fn a_target_is_a_full_arn_of_the_right_kind() {
        for target in [
            "",
            "bill",
            "@:*",
            "@:bill ",
            "arn:aws:sqs:eu-west-1:111122223333:bill",
            "arn:aws:lambda:eu-west-1:111122223333:layer:bill",
            "arn:aws:lambda:example.com/:111122223333:function:bill",
            "arn:aws:lambda::111122223333:function:bill",
        ] {
            check("*", target, Err("not a full ARN"));
        }
    }
}
