//! What the OpenAPI description says of every route alike: the key, the address's variables and
//! the shape of errors.

use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, Required, ResponseBuilder, Schema};
use utoipa::{OpenApi as _, PartialSchema};

use crate::problem::{self, Problem};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "tripline", description = "Decides when a workflow starts, and starts it once."),
    paths(crate::hooks::receive),
    components(schemas(Problem)),
    security(("key" = [])),
)]
struct Base;

pub(crate) fn describe(routes: OpenApi) -> OpenApi {
    let mut document = Base::openapi().merge_from(routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("key", bearer);
    // Their fields have defaults in a description, but an answer always has them all.
    for name in ["Argument", "ConnectionField", "ConnectionKind", "OperationView"] {
        if let Some(RefOr::T(Schema::Object(object))) = components.schemas.get_mut(name) {
            object.required = object.properties.keys().cloned().collect();
        }
    }
    for (path, item) in &mut document.paths.paths {
        let operations = [&mut item.get, &mut item.put, &mut item.post, &mut item.delete];
        for operation in operations.into_iter().flatten() {
            add_variables(operation, path);
            add_problem(operation);
        }
    }
    document
}

fn add_variables(operation: &mut Operation, path: &str) {
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    for name in names {
        let schema = if name == "version" { u32::schema() } else { String::schema() };
        let parameter = ParameterBuilder::new()
            .name(name)
            .parameter_in(ParameterIn::Path)
            .required(Required::True)
            .schema(Some(schema));
        operation.parameters.get_or_insert_default().push(parameter.build());
    }
}

fn add_problem(operation: &mut Operation) {
    let response = ResponseBuilder::new()
        .description("The request was refused or failed")
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))));
    operation.responses.responses.insert("default".into(), response.into());
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    fn document() -> Value {
        serde_json::to_value(crate::openapi()).unwrap()
    }

    #[test]
    fn every_reference_resolves() {
        let document = document();
        let text = document.to_string();
        let references: Vec<_> = text.split("\"$ref\":\"#").skip(1).collect();
        assert!(!references.is_empty());
        for rest in references {
            let pointer = rest.split('"').next().unwrap();
            assert!(document.pointer(pointer).is_some(), "{pointer} is not defined");
        }
    }

    #[test]
    fn operations_have_ids_of_their_own() {
        let document = document();
        let mut ids = BTreeSet::new();
        for item in document["paths"].as_object().unwrap().values() {
            for operation in item.as_object().unwrap().values() {
                let id = operation["operationId"].as_str().unwrap();
                assert!(ids.insert(id), "{id} is used twice");
            }
        }
    }
}
