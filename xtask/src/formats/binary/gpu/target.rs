//! Target IDs, such as `gfx90a:xnack-`, and which GPUs run their code.

/// Compiled at run time, for whichever GPU is there.
const PORTABLE: &str = "amdgcnspirv";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetId(pub String);

/// A GPU in the state in which it runs. `None` is a feature that it does not have.
#[derive(Debug, Clone, Copy)]
pub struct Device<'a> {
    pub isa: &'a str,
    /// The generic target that includes it.
    pub generic: Option<&'a str>,
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl TargetId {
    pub fn processor(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }

    /// A feature that the ID leaves out may be on or off; one that it states must agree.
    pub fn runs_on(&self, device: &Device) -> bool {
        let agrees = |feature: &str| {
            let on = Some(feature.ends_with('+'));
            match feature.trim_end_matches(['+', '-']) {
                "sramecc" => device.sramecc == on,
                "xnack" => device.xnack == on,
                _ => false,
            }
        };
        [Some(device.isa), device.generic, Some(PORTABLE)].contains(&Some(self.processor()))
            && self.0.split(':').skip(1).all(agrees)
    }
}

impl Device<'_> {
    /// Every target ID whose code it runs.
    pub fn target_ids(&self) -> Vec<String> {
        let mut ids: Vec<String> =
            [Some(self.isa), self.generic].into_iter().flatten().map(str::to_owned).collect();
        for (name, state) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = state {
                let sign = if on { '+' } else { '-' };
                ids.extend(ids.clone().iter().map(|id| format!("{id}:{name}{sign}")));
            }
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_and_generic_targets_follow_the_runtime() {
        let mi200 =
            Device { isa: "gfx90a", generic: None, sramecc: Some(true), xnack: Some(false) };
        let navi =
            Device { isa: "gfx1100", generic: Some("gfx11-generic"), sramecc: None, xnack: None };
        for (target, device, runs) in [
            ("gfx90a", mi200, true),
            ("gfx90a:sramecc+:xnack-", mi200, true),
            ("gfx90a:xnack+", mi200, false),
            ("gfx90a:sramecc-", mi200, false),
            ("gfx9-generic", mi200, false),
            ("gfx11-generic", navi, true),
            ("gfx1100:xnack-", navi, false),
            ("gfx1101", navi, false),
            ("amdgcnspirv", navi, true),
        ] {
            assert_eq!(
                TargetId(target.to_owned()).runs_on(&device),
                runs,
                "{target} on {device:?}"
            );
        }
    }
}
