//! Compares the numbers that a program gave on the simulated GPU with those from the CPU.

use super::Outcome;
use crate::formats::recipe::Comparison;

/// Each output is judged by itself, so that a good one cannot make up for a bad one.
pub fn compare(comparison: &Comparison, gpu: &[String], cpu: &[String]) -> Outcome {
    let (tolerance, mut count, mut largest) = (comparison.tolerance, 0, 0f64);
    for (gpu, cpu) in gpu.iter().zip(cpu) {
        let (gpu, cpu) = (numbers(comparison, gpu)?, numbers(comparison, cpu)?);
        if !gpu.iter().map(|(key, _)| key).eq(cpu.iter().map(|(key, _)| key)) {
            return Err(format!(
                "its {} numbers are not for the same things as the CPU's {}",
                gpu.len(),
                cpu.len()
            ));
        }
        let squares = gpu.iter().zip(&cpu).map(|((_, ours), (_, theirs))| (ours - theirs).powi(2));
        largest = largest.max((squares.sum::<f64>() / gpu.len().max(1) as f64).sqrt());
        count += gpu.len();
    }
    if count == 0 {
        return Err(format!("it gave no number that matches `{}`", comparison.numbers));
    }
    let seen = format!(
        "its {count} numbers differ from the CPU's by {largest:.4} (root mean square), and {tolerance} is allowed"
    );
    if largest <= tolerance { Ok(seen) } else { Err(seen) }
}

/// In the order of their keys, and for one key in the order of the text.
fn numbers<'a>(comparison: &Comparison, text: &'a str) -> Result<Vec<(&'a str, f64)>, String> {
    let mut numbers = Vec::new();
    for found in comparison.numbers.0.captures_iter(text) {
        let group = |name| found.name(name).map(|group| group.as_str());
        let read = |name| group(name).and_then(|text| text.parse::<f64>().ok());
        let number = read("value").or(read("probability").map(|p| (p / (1.0 - p)).ln()));
        let number = number.filter(|number| number.is_finite());
        let number =
            number.ok_or_else(|| format!("{:?} has no finite number to compare", &found[0]))?;
        numbers.push((group("key").unwrap_or_default(), number));
    }
    numbers.sort_by_key(|(key, _)| *key);
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(gpu: &[&str], cpu: &[&str]) -> Outcome {
        let numbers = r"(?<key>\w)(=(?<value>\S+)|~(?<probability>\S+))".parse().unwrap();
        let texts = |texts: &[&str]| Vec::from_iter(texts.iter().map(ToString::to_string));
        compare(&Comparison { numbers, tolerance: 0.1 }, &texts(gpu), &texts(cpu))
    }

    #[test]
    fn numbers_are_paired_by_key_and_each_output_must_agree() {
        assert!(judge(&["a=1 b=5.1"], &["b=5 a=1"]).unwrap().contains("by 0.0707"));
        assert!(judge(&["a=1", "a=1.12"], &["a=1", "a=1"]).unwrap_err().contains("by 0.1200"));
        assert!(judge(&["a=1"], &["b=1"]).unwrap_err().contains("not for the same things"));
    }

    #[test]
    fn probabilities_near_one_still_differ() {
        assert!(judge(&["a~0.999"], &["a~0.9999"]).unwrap_err().contains("by 2.30"));
    }

    #[test]
    fn nothing_passes_without_finite_numbers() {
        for text in ["", "a=nan", "a=null", "a=inf", "a~1"] {
            judge(&[text], &[text]).unwrap_err();
        }
    }
}
