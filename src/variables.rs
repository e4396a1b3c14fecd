//! The environment variables that stand in for flags.

use std::collections::BTreeSet;
use std::env;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Command};

/// `--output` of `status` reads `KQUOTA_STATUS_OUTPUT`, and otherwise `KQUOTA_OUTPUT`.
pub(crate) fn attach(program: Command) -> Command {
    let understood = understood_variables(&program);
    program.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        command.mut_args(|arg| with_variable(arg, &name, &understood))
    })
}

fn with_variable(arg: Arg, command: &str, understood: &BTreeSet<String>) -> Arg {
    let Some(flag) = arg.get_long() else {
        return arg;
    };
    let own = variable(&format!("{command}-{flag}"));
    let shared = variable(flag);
    // A value that no command takes is a mistake, and is left to be refused.
    let is_for_another_command = understood.contains(&shared) && !takes_value_of(&arg, &shared);
    let chosen = if has_value(&own) || is_for_another_command {
        own
    } else {
        shared
    };
    // A pipeline passes a setting that was left out as an empty one. One that is unset is still
    // attached, so that --help names it.
    if env::var_os(&chosen).is_some_and(|value| value.is_empty()) {
        return arg;
    }
    let arg = arg.env(chosen).hide_env_values(true);
    if matches!(arg.get_action(), ArgAction::SetTrue) {
        arg.value_parser(BoolishValueParser::new())
    } else {
        arg
    }
}

/// The shared variables whose value is one of the choices that some command gives.
fn understood_variables(program: &Command) -> BTreeSet<String> {
    let mut understood = BTreeSet::new();
    for arg in program.get_subcommands().flat_map(Command::get_arguments) {
        if let Some(name) = arg.get_long().map(variable)
            && takes_value_of(arg, &name)
        {
            understood.insert(name);
        }
    }
    understood
}

/// Whether the variable is set to one of the flag's listed choices.
fn takes_value_of(arg: &Arg, variable: &str) -> bool {
    let Ok(value) = env::var(variable) else {
        return false;
    };
    let choices = arg.get_possible_values();
    choices.iter().any(|choice| choice.matches(&value, false))
}

fn has_value(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn variable(words: &str) -> String {
    format!("KQUOTA_{}", words.to_uppercase().replace('-', "_"))
}
