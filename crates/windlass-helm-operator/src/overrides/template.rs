//! Expands one override value: a Go template whose text and string literals may name `$VARIABLES`.
//!
//! Variables are replaced in the parsed tree. That leaves a template's own `$x` alone, and no
//! value from the environment is ever parsed as a template.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use gotmpl::{
    FuncMap, Template, TemplateError, Value,
    parse::{Expr, ListNode, Node, Parser, PipeNode},
};
use regex::{Captures, Regex};

use super::functions;

/// What every Go template has.
pub(super) const BUILT_IN: [&str; 19] = [
    "and", "call", "eq", "ge", "gt", "html", "index", "js", "le", "len", "lt", "ne", "not", "or",
    "print", "printf", "println", "slice", "urlquery",
];
const MAX_LOOP_STEPS: u64 = 10_000;

/// The environment variables that overrides can read.
#[derive(Clone, Default)]
pub(crate) struct Environment(Arc<BTreeMap<String, String>>);

impl Environment {
    pub(crate) fn of_process() -> Self {
        std::env::vars_os()
            .map(|(name, value)| {
                (
                    name.to_string_lossy().into(),
                    value.to_string_lossy().into(),
                )
            })
            .collect()
    }

    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Go's `os.ExpandEnv`: an unset variable is empty, and `$1` or `$$` is a variable too.
    pub(super) fn substitute(&self, text: &str) -> String {
        #[expect(clippy::expect_used, reason = "the pattern is a constant")]
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$(?:\{([^}]*)\}|([-*#$@!?0-9])|([A-Za-z0-9_]+))")
                .expect("a valid pattern")
        });
        let value_of = |found: &Captures<'_>| {
            let (_, [name]) = found.extract();
            if !self.0.contains_key(name) {
                tracing::warn!(
                    variable = name,
                    "an override value names an unset environment variable, which expands to nothing"
                );
            }
            self.get(name)
        };
        VARIABLE.replace_all(text, value_of).into_owned()
    }
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(Arc::new(variables.into_iter().collect()))
    }
}

pub(super) fn expand(text: &str, environment: &Environment) -> Result<String, String> {
    render(text, environment).map_err(|error| match error {
        TemplateError::UndefinedFunction(name) => {
            format!("the template function `{name}` is not supported")
        }
        other => other.to_string(),
    })
}

fn render(text: &str, environment: &Environment) -> gotmpl::Result<String> {
    let (mut body, definitions) = Parser::new(text, "{{", "}}")?.parse()?;
    let preparer = Preparer {
        environment,
        functions: functions::all(environment),
    };
    let mut template = Template::new("").max_range_iters(MAX_LOOP_STEPS);
    for mut definition in definitions {
        preparer.list(&mut definition.body)?;
        template = template.add_parse_tree(&definition.name, definition.body);
    }
    preparer.list(&mut body)?;
    template
        .funcs(preparer.functions)
        .add_parse_tree("override value", body)
        .execute_template_to_string("override value", &Value::Nil)
}

/// Substitutes variables, and finds unknown functions even in branches that do not run today.
struct Preparer<'a> {
    environment: &'a Environment,
    functions: FuncMap,
}

impl Preparer<'_> {
    fn list(&self, list: &mut ListNode) -> gotmpl::Result<()> {
        for node in &mut list.nodes {
            match node {
                Node::Text(node) => node.text = self.environment.substitute(&node.text).into(),
                Node::Action(action) => self.pipe(&mut action.pipe)?,
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    self.pipe(&mut branch.pipe)?;
                    self.list(&mut branch.body)?;
                    branch
                        .else_body
                        .iter_mut()
                        .try_for_each(|body| self.list(body))?;
                }
                Node::Template(call) => {
                    call.pipe.iter_mut().try_for_each(|pipe| self.pipe(pipe))?
                }
                Node::List(list) => self.list(list)?,
                Node::Define(definition) => self.list(&mut definition.body)?,
                Node::Break(_) | Node::Continue(_) => {}
            }
        }
        Ok(())
    }

    fn pipe(&self, pipe: &mut PipeNode) -> gotmpl::Result<()> {
        pipe.commands
            .iter_mut()
            .flat_map(|command| &mut command.args)
            .try_for_each(|argument| self.expression(argument))
    }

    fn expression(&self, expression: &mut Expr) -> gotmpl::Result<()> {
        match expression {
            Expr::String(_, text) => *text = self.environment.substitute(text).into(),
            Expr::Identifier(_, name) if !self.is_known(name) => {
                return Err(TemplateError::UndefinedFunction(name.to_string()));
            }
            Expr::Pipe(_, pipe) => self.pipe(pipe)?,
            Expr::Chain(_, inner, _) => self.expression(inner)?,
            _ => {}
        }
        Ok(())
    }

    fn is_known(&self, function: &str) -> bool {
        BUILT_IN.contains(&function) || self.functions.contains_key(function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, String> {
        let variables = [
            ("IMAGE", "quay.io/team/web:1.10"),
            ("CODE", r#"{{ env "IMAGE" }} $IMAGE ""#),
        ];
        expand(
            text,
            &variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    fn check(cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            assert_eq!(expanded(text).as_deref(), Ok(*expected), "{text}");
        }
    }

    #[test]
    fn variables_expand_in_text_and_in_string_literals() {
        check(&[
            ("", ""),
            ("$IMAGE", "quay.io/team/web:1.10"),
            ("${IMAGE}-slim", "quay.io/team/web:1.10-slim"),
            ("[$UNSET${UNSET:-default}]", "[]"),
            ("5$ or $", "5$ or $"),
            (r#"{{ "$" }}IMAGE"#, "$IMAGE"),
            (r#"{{ ("$IMAGE" | split ":")._1 }}"#, "1.10"),
        ]);
    }

    #[test]
    fn template_variables_survive() {
        check(&[(
            r#"{{ $parts := env "IMAGE" | splitList "/" }}{{ first $parts }} {{ last $parts }}"#,
            "quay.io web:1.10",
        )]);
    }

    #[test]
    fn the_environment_never_runs_as_a_template() {
        let code = r#"{{ env "IMAGE" }} $IMAGE ""#;
        check(&[
            ("$CODE", code),
            (r#"{{ "$CODE" }}"#, code),
            (r#"{{ env "CODE" }}"#, code),
        ]);
    }

    #[test]
    fn string_functions_agree_with_sprig() {
        check(&[
            (
                r#"{{ env "UNSET" | default "y" }} {{ default "y" "x" }} {{ default "y" }}"#,
                "y x y",
            ),
            (
                r#"{{ coalesce "" 0 "c" }} {{ empty "" }} {{ ternary "a" "b" false }}"#,
                "c true b",
            ),
            (
                r#"{{ upper "a" }}{{ lower "B" }} {{ title "one two-three a_b" }}"#,
                "Ab One Two-Three A_b",
            ),
            (
                r#"{{ trim " a " }}{{ trimAll "-+" "-b+" }}{{ trimPrefix "v" "vv" }}{{ trimSuffix "x" "xx" }}"#,
                "abvx",
            ),
            (
                r#"{{ trunc 2 "hello" }} {{ trunc -2 "hello" }} {{ trunc 9 "hé" }} {{ substr 1 3 "hello" }} {{ substr 2 -1 "hello" }}"#,
                "he lo hé el llo",
            ),
            (
                r#"{{ replace "." "-" "a.b.c" }} {{ repeat 2 "ab" }} {{ cat "a" 1 }}"#,
                "a-b-c abab a 1",
            ),
            (
                r#"{{ contains "b" "abc" }} {{ hasPrefix "b" "abc" }} {{ hasSuffix "c" "abc" }}"#,
                "true false true",
            ),
            (
                r#"{{ quote "a\"b" 1 }} {{ squote "c" }}{{ nindent 1 "d\ne" }}"#,
                "\"a\\\"b\" \"1\" 'c'\n d\n e",
            ),
            (
                r#"{{ (splitn ":" 2 "a:b:c")._1 }} {{ list 1 "b" | join "+" }} {{ splitList "" "ab" | len }}"#,
                "b:c 1+b 2",
            ),
            (
                r#"{{ b64enc "hi" }} {{ b64dec "aGk=" }} {{ sha256sum "" | trunc 8 }}"#,
                "aGk= hi e3b0c442",
            ),
            (
                r#"{{ base "a/b/" }} {{ dir "a/b/c" }} {{ dir "a" }} {{ dir "/a" }} {{ base "" }}"#,
                "b a/b . / .",
            ),
            (
                r#"{{ regexMatch "^a" "ab" }} {{ regexFind "\\d+" "v12.3" }} {{ regexReplaceAll ":.*$" "$IMAGE" "" }}"#,
                "true 12 quay.io/team/web",
            ),
            (
                r#"{{ if gt (atoi "12") (int "3") }}{{ toString 7 | atoi | printf "%03d" }}{{ end }}"#,
                "007",
            ),
        ]);
    }

    #[test]
    fn errors_name_their_cause() {
        for (text, cause) in [
            (
                r#"{{ if false }}{{ getHostByName "a" }}{{ end }}"#,
                "`getHostByName` is not supported",
            ),
            (r#"{{ fail "set TAG" }}"#, "set TAG"),
            ("{{ upper }}", "upper"),
            (r#"{{ repeat 99999999999 "a" }}"#, "repeat"),
            (r#"{{ regexMatch "(" "a" }}"#, "regexMatch"),
            ("{{ env", "unclosed"),
        ] {
            let error = expanded(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
