//! Reads the kernels from clang's LLVM IR, and makes one of them run under the executor.
//!
//! The IR always comes from one version of clang, before any optimisation, so a few regular
//! expressions can parse it.

use std::collections::BTreeMap;
use std::fmt::Write;

use regex::Captures;

use super::limits::{
    ARGUMENT_SIZE, DEFAULT_SUB_GROUP_SIZE, FIRST_VARIABLE_SEGMENT, SEGMENT_SHIFT, SEGMENTS,
};
use crate::sys::{Result, cannot_run, pattern};

pattern!(
    KERNEL =
        r"(?m)^define [^@]*spir_kernel void @([^(]+)\((.*?)\) (?:local_unnamed_addr )?#\d+ (.*)$"
);
pattern!(TYPE = r"^(?:<(\d+) x (\w+)>|ptr addrspace\((\d)\)|\S+)");
pattern!(
    LINKAGE = r"^define (?:(?:dso_local|available_externally|internal|linkonce_odr|hidden) )*"
);
pattern!(VARIABLE = r"(?m)^(@\S+) = (?:\w+ )*addrspace\(([123])\) (global|constant) (.*)$");
pattern!(GLOBAL_NAME = r"@[\w.$-]+");
pattern!(ACCESS = r"^(  (?:%\S+ = load|store) (?:volatile )?)(.*)$");
pattern!(BLOCK_ACCESS = r"^(  call void @llvm\.mem(?:cpy|move|set)\S*?\()(.*)\)[^)]*$");
pattern!(DIVISION = r"^(  %\S+ = [su](?:div|rem) (?:exact )?)(.*)$");
pattern!(POINTER = r"^(ptr addrspace\([1-4]\)) (?:align \d+ )?(.*)$");

const GLOBAL: &str = "1";
const LOCAL: &str = "3";

#[derive(Debug, Clone)]
pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub sub_group_size: u64,
}

#[derive(Debug, Clone)]
pub struct Parameter {
    pub kind: Kind,
    /// Its type as the source spells it.
    pub type_name: String,
    /// Its type and attributes in the IR.
    declaration: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Value {
        size: u64,
    },
    Buffer,
    Image {
        dimensions: u64,
    },
    Local,
    /// A kind that the simulator does not support, such as a struct or a sampler.
    Unknown,
}

pub fn find_kernel(program: &str, name: &str) -> Option<Kernel> {
    let found = KERNEL.captures_iter(program).find(|found| found[1] == *name)?;
    let metadata = |key: &str| {
        let number = found[3].split_once(&format!("!{key} "))?.1.split(' ').next()?;
        let (_, rest) = program.split_once(&format!("\n{number} = !{{"))?;
        rest.lines().next()?.strip_suffix('}')
    };
    let type_names = metadata("kernel_arg_type").unwrap_or_default().split('"').skip(1).step_by(2);
    let parameters = operands(&found[2]).into_iter().zip(type_names).map(|(text, type_name)| {
        let declaration = text.rsplit_once(' ').map_or(text, |(rest, _name)| rest).to_owned();
        Parameter { kind: kind_of(text, type_name), type_name: type_name.to_owned(), declaration }
    });
    let asked = metadata("intel_reqd_sub_group_size").and_then(|text| text.strip_prefix("i32 "));
    Some(Kernel {
        name: name.to_owned(),
        parameters: parameters.collect(),
        sub_group_size: asked.and_then(|size| size.parse().ok()).unwrap_or(DEFAULT_SUB_GROUP_SIZE),
    })
}

fn kind_of(parameter: &str, type_name: &str) -> Kind {
    let Some(found) = TYPE.captures(parameter) else { return Kind::Unknown };
    let group = |number| found.get(number).map(|each| each.as_str());
    let element = match (type_name, group(3), group(2).unwrap_or(&found[0])) {
        ("image1d_buffer_t", ..) => return Kind::Image { dimensions: 1 },
        ("image2d_t", ..) => return Kind::Image { dimensions: 2 },
        ("image3d_t", ..) => return Kind::Image { dimensions: 3 },
        (name, Some(_), _) if !name.ends_with('*') => return Kind::Unknown,
        (_, Some(LOCAL), _) => return Kind::Local,
        (_, Some(_), _) => return Kind::Buffer,
        (.., "i8") => 1,
        (.., "i16" | "half") => 2,
        (.., "i32" | "float") => 4,
        (.., "i64" | "double") => 8,
        _ => return Kind::Unknown,
    };
    // A vector of three elements takes the space of four.
    let count: u64 = group(1).and_then(|count| count.parse().ok()).unwrap_or(1);
    Kind::Value { size: element * count.next_power_of_two() }
}

/// Adds a bounds check to each access to global, constant and local memory, and adds the two
/// functions that the executor calls. Everything else becomes internal, so the other kernels are
/// dropped.
pub fn instrument(program: &str, kernel: &Kernel) -> Result<String> {
    let mut pointers = BTreeMap::new();
    let mut declarations = String::new();
    for (segment, found) in (FIRST_VARIABLE_SEGMENT..).zip(VARIABLE.captures_iter(program)) {
        let name = &found[1];
        let space = &found[2];
        if segment == SEGMENTS || (space, &found[3]) == (GLOBAL, "global") {
            return Err(cannot_run!("it does not support the program-scope variable {name}"));
        }
        let pointer = format!("ptr addrspace({space})");
        let address = (segment << SEGMENT_SHIFT).cast_signed();
        pointers.insert(name.to_owned(), format!("inttoptr (i64 {address} to {pointer})"));
        let size = size_of(leading_type(&found[4]));
        let is_local = u8::from(space == LOCAL);
        let _ = writeln!(
            declarations,
            "  call void @sim_declare_variable(i64 {segment}, i64 ptrtoint ({pointer} {name} to i64), i64 {size}, i32 {is_local}, i32 {is_local})"
        );
    }

    let mut writer = Writer::default();
    for line in program.replace(" spir_kernel ", " ").lines() {
        if line.starts_with("  ") {
            let replace =
                |name: &Captures| pointers.get(&name[0]).map_or(&name[0], |p| p).to_owned();
            writer.instruction(&GLOBAL_NAME.replace_all(line, replace));
        } else {
            writer.line(&LINKAGE.replace(line, "define internal "));
        }
    }
    writer.line("declare i64 @sim_read(i64, i64)\ndeclare i64 @sim_write(i64, i64)");
    writer.line("declare void @sim_written(i64, i64, i32)");
    writer.line("declare void @sim_declare_variable(i64, i64, i64, i32, i32)");
    writer.line(&format!("define void @sim_declare_variables() {{\n{declarations}  ret void\n}}"));
    writer.caller(kernel);
    Ok(writer.text)
}

#[derive(Default)]
struct Writer {
    text: String,
    names: usize,
}

impl Writer {
    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    /// Writes an instruction, and returns the name of its result.
    fn value(&mut self, instruction: &str) -> String {
        self.names += 1;
        let name = format!("%sim.{}", self.names);
        self.line(&format!("  {name} = {instruction}"));
        name
    }

    /// Passes a pointer through the executor's bounds check. Returns the operand to use instead,
    /// and the original pointer as an integer.
    fn check(&mut self, function: &str, operand: &str, size: &str) -> Option<(String, String)> {
        let found = POINTER.captures(operand)?;
        let number = self.value(&format!("ptrtoint {} {} to i64", &found[1], &found[2]));
        let address = self.value(&format!("call i64 @{function}(i64 {number}, i64 {size})"));
        let pointer = self.value(&format!("inttoptr i64 {address} to {}", &found[1]));
        Some((format!("{} {pointer}", &found[1]), number))
    }

    fn written(&mut self, number: &str, size: &str, stored: &str) {
        let format = match stored.trim_end_matches('>').rsplit(' ').next() {
            Some("float") => b'f',
            Some("half") => b'h',
            _ => b'u',
        };
        self.line(&format!("  call void @sim_written(i64 {number}, i64 {size}, i32 {format})"));
    }

    fn instruction(&mut self, line: &str) {
        if let Some(found) = ACCESS.captures(line)
            && let [value, pointer, ..] = operands(&found[2])[..]
            && POINTER.is_match(pointer)
        {
            let is_store = found[1].starts_with("  store");
            let accessed = leading_type(value);
            let function = if is_store { "sim_write" } else { "sim_read" };
            let size = size_of(accessed);
            let (pointer, number) = self.check(function, pointer, &size).unwrap_or_default();
            self.line(&format!("{}{value}, {pointer}, align 1", &found[1]));
            if is_store {
                self.written(&number, &size, accessed);
            }
        } else if let Some(found) = BLOCK_ACCESS.captures(line)
            && let [to, from, length, volatile] = operands(&found[2])[..]
        {
            let size = length.trim_start_matches("i64 ");
            let from = self.check("sim_read", from, size).map_or(from.to_owned(), |(new, _)| new);
            let checked = self.check("sim_write", to, size);
            let to = checked.as_ref().map_or(to, |(new, _)| new);
            self.line(&format!("{}{to}, {from}, {length}, {volatile})", &found[1]));
            if let Some((_, number)) = &checked {
                self.written(number, size, "i8");
            }
        } else if let Some(found) = DIVISION.captures(line)
            && let [dividend, divisor] = operands(&found[2])[..]
        {
            // In OpenCL, a division by zero gives an unspecified value, and ggml makes such
            // divisions. x86 would trap, so a zero divisor is replaced by one.
            let integer = leading_type(dividend);
            let truth =
                integer.rsplit_once(" x ").map_or("i1".to_owned(), |(n, _)| format!("{n} x i1>"));
            let is_zero = self.value(&format!("icmp eq {integer} {divisor}, zeroinitializer"));
            let one = self.value(&format!("zext {truth} {is_zero} to {integer}"));
            let divisor = self.value(&format!("or {integer} {divisor}, {one}"));
            self.line(&format!("{}{dividend}, {divisor}", &found[1]));
        } else {
            self.line(line);
        }
    }

    /// Writes a function that calls the kernel with the arguments in the executor's array.
    fn caller(&mut self, kernel: &Kernel) {
        self.line(r#"define void @sim_call_kernel(ptr %arguments) "target-cpu"="x86-64-v3" {"#);
        let mut arguments = Vec::new();
        for (Parameter { declaration, .. }, index) in kernel.parameters.iter().zip(0..) {
            let offset = index * ARGUMENT_SIZE;
            let slot = self.value(&format!("getelementptr i8, ptr %arguments, i64 {offset}"));
            let value =
                self.value(&format!("load {}, ptr {slot}, align 1", leading_type(declaration)));
            arguments.push(format!("{declaration} {value}"));
        }
        let name = &kernel.name;
        let arguments = arguments.join(", ");
        self.line(&format!("  call void @{name}({arguments})\n  ret void\n}}"));
    }
}

/// The offsets of each `separator` that is outside all brackets.
fn outside_brackets(text: &str, separator: char) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    text.char_indices().filter_map(move |(offset, c)| {
        depth += i32::from("([{<".contains(c)) - i32::from(")]}>".contains(c));
        (depth == 0 && c == separator).then_some(offset)
    })
}

fn operands(text: &str) -> Vec<&str> {
    let mut start = 0;
    let ends = outside_brackets(text, ',').chain([text.len()]);
    ends.map(|end| text[std::mem::replace(&mut start, end + 1)..end].trim()).collect()
}

fn leading_type(text: &str) -> &str {
    let mut spaces = outside_brackets(text, ' ');
    &text[..spaces.find(|offset| !text[*offset..].starts_with(" addrspace(")).unwrap_or(text.len())]
}

/// An expression that LLVM folds to the size of the type.
fn size_of(llvm_type: &str) -> String {
    format!("ptrtoint (ptr getelementptr ({llvm_type}, ptr null, i32 1) to i64)")
}
