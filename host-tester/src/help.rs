//! `podfence --help` lists the commands by task, which clap cannot do by itself.

use clap::Command;

const TASKS: [(&str, &[&str]); 5] = [
    ("Write and try settings", &["settings", "run", "test"]),
    ("Look at a cluster", &["audit", "reach", "explain"]),
    ("Enforce", &["install", "status", "uninstall", "manifest", "serve"]),
    ("Ship the Kubewarden module", &["push", "pull", "inspect", "annotate"]),
    ("Other", &["completions", "help"]),
];

pub fn by_task(command: Command) -> Command {
    let mut built = command.clone();
    built.build();
    let (header, literal) = (built.get_styles().get_header(), built.get_styles().get_literal());
    let line = |name: &&str| {
        let about = built.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string);
        format!("  {literal}{name:11}{literal:#}  {}\n", about.unwrap_or_default())
    };
    let groups = TASKS
        .map(|(task, names)| format!("{header}{task}:{header:#}\n{}\n", String::from_iter(names.iter().map(line))));
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{header}Options:{header:#}\n{{options}}{{after-help}}",
        groups.concat()
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_is_listed_once_with_what_it_does() {
        let mut command = by_task(crate::Cli::command());
        let help = command.render_help().to_string();
        for subcommand in command.get_subcommands() {
            let line = format!("\n  {:11}  {}\n", subcommand.get_name(), subcommand.get_about().unwrap());
            assert_eq!(help.matches(&line).count(), 1, "{line:?} in {help}");
        }
        assert_eq!(TASKS.iter().flat_map(|(_, names)| *names).count(), command.get_subcommands().count());
    }
}
