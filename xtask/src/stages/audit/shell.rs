//! Follows a shell script far enough to tell which programs it starts, and with which variables.
//!
//! It knows the usual ways in which a launcher finds its own folder. Any other value is unknown, and
//! so is one that is set under a condition.

use std::collections::{BTreeMap, BTreeSet};

use crate::formats::artifact::folder_of;
use crate::sys::pattern;

const LONGEST_VALUE: usize = 4096;
const MAX_DEPTH: usize = 16;

pattern!(ASSIGNMENT = r"^([A-Za-z_]\w*)=(?s:(.*))$");
pattern!(VARIABLE = r"^([A-Za-z_]\w*|[0-9@*#?$!-])");
pattern!(HERE_DOCUMENT = r#"^<<-?\s*['"\\]?(\w+)"#);
pattern!(REDIRECTION = r"^[0-9]*[<>]");
// What may follow a variable's name in braces and leave a path as it is, or make it a parent's.
pattern!(PARENT_OR_SELF = r"^(?:\[0\])?(?:%(?<parents>(?:/\*)+)|:?[-?].*)?$");

/// A word after expansion. If parts of it are unknown, `text` has the others.
#[derive(Debug, Clone, Default)]
pub struct Word {
    pub text: String,
    pub is_known: bool,
}

impl Word {
    fn known(text: &str) -> Self {
        Self { text: text.to_owned(), is_known: true }
    }

    fn push(&mut self, other: Self) {
        self.is_known &= other.is_known && self.text.len() < LONGEST_VALUE;
        if self.text.len() < LONGEST_VALUE {
            self.text += &other.text;
        }
    }
}

/// A command that the script runs.
pub struct Start {
    /// The program and its arguments. A relative path to the program has been made absolute, if the
    /// script changed to a known folder.
    pub words: Vec<Word>,
    /// Whether it replaces the script, or gets the script's arguments.
    pub is_main: bool,
    pub is_conditional: bool,
    /// The variables that the script has put in its environment, except empty ones.
    pub environment: BTreeSet<String>,
}

/// The commands of a script that is run by `path`.
pub fn starts(script: &str, path: &str) -> Vec<Start> {
    let mut shell = Shell::default();
    for name in ["0", "BASH_SOURCE"] {
        shell.variables.insert(name.to_owned(), Word::known(path));
    }
    let mut starts = Vec::new();
    for command in commands(script) {
        let Some(start) = shell.run(&command) else { continue };
        let is_last = !start.is_conditional && shell.has_ended;
        starts.push(start);
        if is_last {
            break;
        }
    }
    starts
}

/// A simple command as it is written, with the operators on either side.
#[derive(Default)]
struct Command<'a> {
    before: &'a str,
    words: Vec<&'a str>,
    after: &'a str,
}

fn commands(script: &str) -> Vec<Command<'_>> {
    let mut commands = Vec::new();
    let mut current = Command::default();
    let mut document_end = None;
    let mut rest = script;
    while !rest.is_empty() {
        let mut operators = ["&&", "||", "\n", ";", "|", "&", "(", ")"].into_iter();
        if let Some(after) = rest.strip_prefix("\\\n").or(rest.strip_prefix([' ', '\t', '\r'])) {
            rest = after;
        } else if rest.starts_with('#') {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        } else if let Some(operator) = operators.find(|operator| rest.starts_with(operator)) {
            rest = &rest[operator.len()..];
            if let Some(end) = document_end.take_if(|_| operator == "\n") {
                let body = rest.split_inclusive('\n').take_while(|line| line.trim() != end);
                rest = &rest[body.map(str::len).sum()..];
            }
            // A line may be continued after an operator.
            if operator != "\n" || !current.words.is_empty() {
                commands.push(Command { after: operator, ..current });
                current = Command { before: operator, ..Command::default() };
            }
        } else {
            if let Some(found) = HERE_DOCUMENT.captures(rest) {
                document_end = found.get(1).map(|end| end.as_str());
            }
            let mut end = 0;
            // The `&` of `2>&1` is no operator.
            while end < rest.len()
                && (!rest[end..].starts_with([' ', '\t', '\r', '\n', ';', '|', '&', '(', ')'])
                    || (rest[..end].ends_with('>') && rest[end..].starts_with('&')))
            {
                end += piece_length(&rest[end..], false, 0);
            }
            current.words.push(&rest[..end]);
            rest = &rest[end..];
        }
    }
    commands.push(current);
    commands
}

/// The length of the character, escape, quotation or substitution at the start of `text`.
fn piece_length(text: &str, is_quoted: bool, depth: usize) -> usize {
    let (start, closer) = match text.as_bytes() {
        [b'\\', ..] => return text.chars().take(2).map(char::len_utf8).sum(),
        [b'\'', ..] if !is_quoted => return text[1..].find('\'').map_or(text.len(), |end| end + 2),
        [b'`', ..] => return text[1..].find('`').map_or(text.len(), |end| end + 2),
        _ if depth > MAX_DEPTH => return text.len(),
        [b'"', ..] => (1, '"'),
        [b'$', b'(', ..] => (2, ')'),
        [b'$', b'{', ..] => (2, '}'),
        [b'(', ..] if !is_quoted => (1, ')'),
        _ => return text.chars().next().map_or(0, char::len_utf8),
    };
    let mut end = start;
    while end < text.len() && !text[end..].starts_with(closer) {
        end += piece_length(&text[end..], closer == '"', depth + 1);
    }
    text.len().min(end + 1)
}

#[derive(Default)]
struct Shell {
    variables: BTreeMap<String, Word>,
    exported: BTreeSet<String>,
    exports_all: bool,
    functions: BTreeSet<String>,
    folder: Word,
    /// For each block that is open, whether it is a loop that follows the script's own symlinks.
    blocks: Vec<bool>,
    follows_cd: bool,
    has_ended: bool,
}

impl Shell {
    /// Applies a command's effect on the shell. Returns the command if it is not the shell's own.
    fn run(&mut self, command: &Command) -> Option<Start> {
        let mut words = &command.words[..];
        while let [first, rest @ ..] = words {
            match *first {
                "while" => self.blocks.push(rest.iter().any(|word| ["-L", "-h"].contains(word))),
                "if" | "until" | "{" => self.blocks.push(false),
                "for" | "case" => {
                    self.blocks.push(false);
                    return None;
                }
                "fi" | "done" | "esac" | "}" => drop(self.blocks.pop()),
                "then" | "else" | "elif" | "do" | "!" => {}
                _ => break,
            }
            words = rest;
        }
        let follows_cd = std::mem::replace(&mut self.follows_cd, words.first() == Some(&"cd"));
        let is_skippable = !self.blocks.is_empty()
            || ["||", "("].contains(&command.before)
            || (command.before == "&&" && !follows_cd);
        // The script is taken to be run by its real path, so such a loop does nothing.
        if self.blocks.contains(&true) {
            return None;
        }
        let count = words.iter().take_while(|word| ASSIGNMENT.is_match(word)).count();
        match &words[count..] {
            [] => words.iter().for_each(|word| self.assign(word, is_skippable)),
            [verb @ ("export" | "declare" | "typeset" | "readonly" | "local"), rest @ ..] => {
                for word in rest {
                    self.assign(word, is_skippable);
                    let name = word.split('=').next().unwrap_or_default();
                    if *verb == "export" && rest.contains(&"-n") {
                        self.exported.remove(name);
                    } else if *verb == "export" || rest.contains(&"-x") {
                        self.exported.insert(name.to_owned());
                    }
                }
            }
            [name] | ["function", name] if command.after == "(" => {
                self.functions.insert((*name).to_owned());
            }
            [name, ..] if self.functions.contains(*name) => {}
            ["unset", names @ ..] => {
                self.variables.retain(|name, _| !names.contains(&name.as_str()))
            }
            ["set", options @ ..] => {
                let has = |sign| {
                    options.iter().any(|each| {
                        each.starts_with(sign) && !each.starts_with("--") && each.contains('a')
                    })
                };
                self.exports_all =
                    (self.exports_all || has('-') || options.contains(&"allexport")) && !has('+');
            }
            ["cd" | "pushd", rest @ ..] => {
                self.folder = if is_skippable { Word::default() } else { self.operand(rest, 0) };
            }
            _ => return Some(self.start(words, is_skippable || command.after == "||")),
        }
        None
    }

    fn assign(&mut self, word: &str, is_conditional: bool) {
        let Some(found) = ASSIGNMENT.captures(word) else { return };
        let mut value = self.expand(&found[2], false, 0);
        value.is_known &= !is_conditional;
        if self.exports_all {
            self.exported.insert(found[1].to_owned());
        }
        self.variables.insert(found[1].to_owned(), value);
    }

    fn start(&mut self, mut words: &[&str], is_conditional: bool) -> Start {
        let is_empty = |value: &Word| value.is_known && value.text.is_empty();
        let is_set =
            |name: &&String| self.variables.get(*name).is_some_and(|value| !is_empty(value));
        let mut environment: BTreeSet<_> = self.exported.iter().filter(is_set).cloned().collect();
        let mut is_exec = false;
        while let [first, rest @ ..] = words {
            words = if let Some(found) = ASSIGNMENT.captures(first) {
                if is_empty(&self.expand(&found[2], false, 0)) {
                    environment.remove(&found[1]);
                } else {
                    environment.insert(found[1].to_owned());
                }
                rest
            } else if ["-a", "-u"].contains(first) {
                rest.get(1..).unwrap_or_default()
            } else if ["exec", "'''exec'", "env", "/usr/bin/env", "nohup", "--"].contains(first) {
                is_exec |= first.contains("exec");
                rest
            } else {
                break;
            };
        }
        let is_main =
            is_exec || words.iter().any(|word| word.contains("$@") || word.contains("${@"));
        let words = words.iter().take_while(|word| !REDIRECTION.is_match(word));
        let mut words: Vec<_> = words.map(|word| self.expand(word, false, 0)).collect();
        if let Some(program) = words.first_mut().filter(|program| program.text.contains('/')) {
            *program = self.absolute(program.clone());
        }
        // `exec` with only redirections does not replace the script.
        self.has_ended = is_exec && !words.is_empty();
        Start { words, is_main, is_conditional, environment }
    }

    fn absolute(&self, path: Word) -> Word {
        if path.text.starts_with('/') || !path.is_known {
            return path;
        }
        Word { text: format!("{}/{}", self.folder.text, path.text), ..self.folder }
    }

    /// The path that a command's arguments name after its options.
    fn operand(&self, words: &[&str], depth: usize) -> Word {
        let first = words.iter().find(|word| !word.starts_with('-'));
        first.map(|word| self.absolute(self.expand(word, false, depth))).unwrap_or_default()
    }

    fn expand(&self, mut text: &str, is_quoted: bool, depth: usize) -> Word {
        if depth > MAX_DEPTH {
            return Word::default();
        }
        let mut word = Word::known("");
        while !text.is_empty() {
            let mut length = piece_length(text, is_quoted, 0);
            let piece = &text[..length];
            let inside = |start: usize| piece.get(start..length - 1).unwrap_or_default();
            word.push(match piece.as_bytes() {
                [b'\\', ..] => Word::known(&piece[1..]),
                [b'\'', _, ..] => Word::known(inside(1)),
                [b'"', ..] => self.expand(inside(1), true, depth + 1),
                [b'`', ..] => self.output_of(inside(1), depth + 1),
                [b'$', b'(', ..] => self.output_of(inside(2), depth + 1),
                [b'$', b'{', ..] => self.parameter(inside(2)),
                [b'$'] => {
                    length += VARIABLE.find(&text[1..]).map_or(0, |name| name.len());
                    self.parameter(&text[1..length])
                }
                [b'*' | b'?' | b'[' | b'~' | b'{' | b'(', ..] if !is_quoted => Word::default(),
                _ => Word::known(piece),
            });
            text = &text[length..];
        }
        word
    }

    fn parameter(&self, text: &str) -> Word {
        let name = VARIABLE.find(text).map_or("", |name| name.as_str());
        let value = if name == "PWD" { Some(&self.folder) } else { self.variables.get(name) };
        let (Some(value), Some(found)) = (value, PARENT_OR_SELF.captures(&text[name.len()..]))
        else {
            return Word::default();
        };
        let parents = found.name("parents").map_or(0, |parents| parents.len() / 2);
        let text = (0..parents).fold(value.text.as_str(), |path, _| folder_of(path));
        Word { text: text.to_owned(), ..*value }
    }

    /// What a command substitution prints, if it only names a path.
    fn output_of(&self, script: &str, depth: usize) -> Word {
        let mut folder = self.folder.clone();
        for command in commands(script) {
            let is_name = |word: &&str| !ASSIGNMENT.is_match(word) && *word != "command";
            let name = command.words.iter().position(is_name).unwrap_or(command.words.len());
            match &command.words[name..] {
                _ if command.after == "|" => break,
                [] | ["exit", ..] => {}
                ["cd", rest @ ..] => folder = self.operand(rest, depth),
                ["pwd", ..] => return folder,
                ["realpath", rest @ ..] | ["readlink", "-f" | "-e" | "-m", rest @ ..] => {
                    return self.operand(rest, depth);
                }
                ["dirname", rest @ ..] => {
                    let path = self.operand(rest, depth);
                    // Text alone cannot give the parent of a path that ends in `..`.
                    let is_known = path.is_known && !path.text.ends_with(['.', '/']);
                    return Word { text: folder_of(&path.text).to_owned(), is_known };
                }
                _ => break,
            }
        }
        Word::default()
    }
}
