use super::*;
use crate::formats::plan::SdkSource;

fn request(recipe: &str, pins: &str, gpus: &[&str]) -> Request {
    let gpus = gpus.iter().map(ToString::to_string).collect();
    Request { recipes: vec![recipe.to_owned()], pins: pins.to_owned(), gpus, ..Request::default() }
}

fn release(request: &Request) -> Result<Release> {
    Ok(plan(&Folder::BuiltIn, &Folder::BuiltIn.policy()?, request)?.releases.remove(0))
}

#[test]
fn a_family_means_all_its_isas_and_one_family_is_a_partial_release() {
    let release = release(&request("whisper-rocm", "mirror-rocm7", &["GFX120x"])).unwrap();
    let [job] = &release.jobs[..] else { panic!("{:?}", release.jobs) };
    assert_eq!(job.id, "whisper-rocm-linux-gfx120X");
    assert_eq!(job.target.gpus().collect::<Vec<_>>(), ["gfx1200", "gfx1201"]);
    assert!(
        job.build.toolchain.bundles_rocm()
            && matches!(job.sdk().unwrap().from, SdkSource::Debian(_))
    );
    assert!(release.partial && release.missing.iter().all(|asset| asset.job != job.id));
}

#[test]
fn a_thin_archive_is_one_job_for_all_targets_and_names_its_sdk() {
    let release = release(&request("llama-rocm-thin", "mirror-rocm7", &["gfx1151", "gfx1201"]));
    let ids: Vec<_> = release.unwrap().jobs.iter().map(|job| job.id.to_string()).collect();
    assert_eq!(ids, ["llama-rocm-thin-linux-gfx1151+gfx1201-rocm7.2"]);
}

#[test]
fn a_recipe_for_boards_takes_only_its_boards() {
    let whole = release(&request("llama-adreno", "mirror", &["Q6A"])).unwrap();
    assert!(!whole.partial && whole.jobs[0].sdk().is_none());
    let error = release(&request("llama-adreno", "mirror", &["gfx1151"])).unwrap_err();
    assert_eq!(error.cause(), "llama-adreno: unknown GPU `gfx1151`");
}

#[test]
fn a_job_is_stored_with_the_flat_keys_of_schema_1() {
    let job = &release(&request("llama-rocm", "mirror", &["gfx908"])).unwrap().jobs[0];
    let stored = serde_json::to_value(job).unwrap();
    assert_eq!(stored["target"], "gfx908");
    assert_eq!(stored["toolchain"]["rocm"]["version"], "6.4");
    let read: Job = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), stored);
}

#[test]
fn an_isa_resolves_to_its_family_with_an_sdk_version_that_is_not_pinned() {
    let folder = Folder::BuiltIn;
    let rocm = "7.99.1".parse().ok();
    let request = Request { pins: "release".to_owned(), rocm, ..Request::default() };
    let found =
        resolve(&folder, &folder.policy().unwrap(), &request, "vllm-rocm", "gfx1201").unwrap();
    assert!(found.tag.ends_with("-rocm7.99.1-gfx120X"), "{}", found.tag);
}
