//! Text with seeded damage, and degenerate scenes: each gives finite sound or an error.

use std::fs;

use pinna_offline::bank;
use pinna_scene::assets::Project;
use pinna_scene::experiment::Experiment;

use super::*;

/// The text with one or two of its words, which spaces divide, replaced or dropped.
fn mutated(text: &str, random: &mut Random) -> String {
    let odd = "0 -1 2 1e-300 1e300 nan inf -inf 18446744073709551615 '' 'é' [] {} [[]] true \" \0";
    let (mut words, odd): (Vec<_>, Vec<_>) = (text.split(' ').collect(), odd.split(' ').collect());
    let is_value = |word: &str| word.parse::<f64>().is_ok() || word.starts_with('\'');
    let values: Vec<_> = (0..words.len()).filter(|&at| is_value(words[at])).collect();
    for _ in 0..random.index(1..3) {
        let (any, value) = (random.index(0..words.len()), values[random.index(0..values.len())]);
        match random.index(0..8) {
            0 => words[any] = "",
            1 => words[value] = words[any],
            _ => words[value] = odd[random.index(0..odd.len())],
        }
    }
    words.join(" ")
}

/// Tries the text and its mutants, of which some must pass and the rest be refused by `name`.
#[track_caller]
fn survives(text: &str, name: &str, mut read: impl FnMut(&str) -> Result<(), String>) {
    read(text).unwrap();
    let (mut random, mut passed) = (Random::new(1), 0);
    for mutant in (0..400).map(|_| mutated(text, &mut random)) {
        match read(&mutant) {
            Ok(()) => passed += 1,
            Err(error) => assert!(error.contains(name), "{mutant}\n{error}"),
        }
    }
    assert!((3..300).contains(&passed), "{passed}");
}

fn finite(sound: Result<Buffer, render::Error>) -> Result<(), String> {
    let sound = sound.map_err(|error| error.to_string())?;
    assert!(sound.samples().iter().all(|sample| sample.is_finite()));
    Ok(())
}

fn one_thread() -> Settings {
    Settings { choice: Choice::Cpu, threads: Some(NonZeroUsize::MIN), ..Settings::default() }
}

#[test]
fn damaged_scenes_and_experiments_are_finite_or_refused() {
    let (folder, backend) = (Folder::new(), Backend::new(one_thread()).unwrap());
    let scene = "sample_rate = 8000 \nduration = 0.05 \nair.humidity = 50 \n\
        output = { kind = 'microphones' , positions = [ [ 0 , 0.1 , 0 ] ] } \n\
        listener.trajectory = [ { time = 0 , yaw = 0 } , { time = 1 , position = [ 1 , 0 , 0 ] } ] \n\
        bus = [ { name = 'a' , effects = [ { kind = 'notch' , frequency = 90 , q = 1 } ] } ] \n\
        [[source]] \nfile = 'quad.wav' \nloop = true \nspeed = 1 \nposition = [ 1 , 1 , 0 ] \n\
        changes = [ { time = 0.01 , gain_db = -3 , fade = 0.01 } ] \nspread = 10 \nbus = 'a' \n\
        [[source]] \nsignal = 'sweep' \nfrequency = [ 20 , 200 ] \nstart = 0 \npan = 0";
    survives(scene, "scene.toml", |text| finite(folder.try_render(text, one_thread())));

    let experiment = "duration = 0.01 \noutput.kind = 'microphones' \nsweep.count = 3 \n\
        [[source]] \nsignal = 'tone' \nfrequency.log_uniform = [ 100 , 200 ] \n\
        gain_db = { normal = [ 0 , 3 ] , within = [ -5 , 5 ] , column = 'level' } \n\
        start = { choice = [ 0 , 0.001 ] , weights = [ 1 , 2 ] } \npriority.integer = [ 1 , 3 ] \n\
        stop.same_as = 'duration' \npan.grid = { from = 0 , to = 1 , step = 0.5 }";
    survives(experiment, "study.toml", |text| {
        let scene = Experiment::parse(text, folder.0.path().join("study.toml"))
            .and_then(|experiment| experiment.scene(&experiment.item(2)));
        finite(render::in_memory(&scene.map_err(|error| error.to_string())?, &backend, &Unwatched))
    });
}

#[test]
fn damaged_recipes_and_sidecars_are_read_or_refused() {
    let folder = Folder::new();
    let path = |name| folder.0.path().join(name);
    let recipe = "codec = 'adpcm' \nsound = [ { name = 'a' , file = 'quad.wav' , loop = true } ] \n\
        event = [ { name = 'e' , speed = [ 1 , 2 ] , random = [ { sound = 'a' , weight = 1 } ] } ]";
    survives(recipe, "recipe.toml", |text| {
        fs::write(path("recipe.toml"), text).unwrap();
        bank::build(&path("recipe.toml"), &path("a.bank"), &Unwatched)
            .map_err(|e| e.to_string())?;
        assert_eq!(pinna_datasets::bank::Bank::open(path("a.bank")).unwrap().sounds().len(), 1);
        Ok(())
    });

    let id = Project::scan(&folder.0).unwrap().assets[0].id;
    let sidecar = fs::read_to_string(path("quad.wav.pinna")).unwrap();
    survives(&sidecar.replace('\n', " \n").replace('"', "'"), "quad.wav.pinna", |text| {
        fs::write(path("quad.wav.pinna"), text).unwrap();
        assert_eq!(Project::open(&folder.0).unwrap().find(id)?.as_os_str(), "quad.wav");
        Ok(())
    });
}

#[test]
fn a_source_on_the_listener_or_through_the_head_is_finite_and_bounded() {
    let folder = Folder::new();
    let through =
        "trajectory = [{ time = 0, position = [0, -1, 0] }, { time = 0.1, position = [0, 1, 0] }]";
    for output in ["order = 1", "kind = 'ambisonics'", "kind = 'microphones'", "kind = 'speakers'"]
    {
        for place in ["position = [0, 0, 0]", through] {
            let text =
                format!("duration = 0.1\n[output]\n{output}\n[[source]]\nsignal = 'tone'\n{place}");
            let peak =
                folder.render(&text).samples().iter().map(|x| x.abs()).max_by(f32::total_cmp);
            // `min_distance` holds the pressure to 10, and a head or a panner takes some of it.
            assert!((1.0..15.0).contains(&peak.unwrap()), "{text}: {peak:?}");
        }
    }
}

#[test]
fn a_response_that_would_lose_its_start_is_refused() {
    let backend = Backend::new(one_thread()).unwrap();
    let energy = |output: &str, metres: f64| {
        let text = format!("output.{output}\nsource = [{{ position = [0, {metres}, 0] }}]");
        let scene = Scene::parse(&text, "near.toml").unwrap();
        let response =
            pinna_offline::rir::in_memory(&scene, Default::default(), &backend, &Unwatched);
        let energy = |all: &[f32]| all.iter().map(|x| (x * metres as f32).powi(2)).sum::<f32>();
        response.map(|response| energy(response.buffer.samples())).map_err(|why| why.to_string())
    };
    for (output, near, far) in [("order = 1", 0.2, 0.5), ("decoder = 'direct'", 0.12, 0.25)] {
        assert!(energy(output, near).unwrap_err().contains("before frame 0"), "{output}");
        let [far, away] = [far, 1.0].map(|metres| energy(output, metres).unwrap());
        assert!((far / away - 1.0).abs() < 0.03, "{output}: {far} and {away}");
    }
}

#[test]
fn a_room_with_no_crease_still_has_a_plan() {
    let (folder, mut obj) = (Folder::new(), String::new());
    let (around, down) = (64, 32);
    for (column, row) in (0..around).flat_map(|column| (0..down).map(move |row| (column, row))) {
        for (right, up) in [(0, 0), (1, 0), (1, 1), (0, 1)] {
            let step = std::f64::consts::PI / f64::from(down);
            let angles = [column + right, row + up - down / 2].map(|n| step * f64::from(n));
            let corner = 3.0 * pinna_spatial::sphere::unit(angles[0], angles[1]);
            obj += &format!("v {} {} {}\n", corner.x, corner.y, corner.z);
        }
        obj += "f -4 -3 -2 -1\n";
    }
    fs::write(folder.0.path().join("ball.obj"), obj).unwrap();
    let text = "room = { mesh = 'ball.obj', absorption = 0.9, rays = 500, image_order = 0 }
        output.kind = 'microphones'\nsource = [{ position = [1, 1, 0] }]";
    let scene = Scene::parse(text, folder.0.path().join("ball.toml")).unwrap();
    let backend = Backend::new(one_thread()).unwrap();
    let response = pinna_offline::rir::in_memory(&scene, Default::default(), &backend, &Unwatched);
    let page = response.unwrap().page().html();
    let plan = page.split_once("Plan.").unwrap().1.split_once("Elevation.").unwrap().0;
    assert!(plan.matches("<polyline").count() > 128, "each of two slices has 64 strokes");
}

#[test]
fn walls_that_take_all_leave_the_free_field_and_the_impossible_is_named() {
    let folder = Folder::new();
    let render = |room: &str, position: &str| {
        let text = format!(
            "duration = 0.1\nlistener.position = [1, 1, 1]\n{room}\n{PLAIN}\
             [[source]]\nsignal = 'click'\nposition = {position}"
        );
        folder.try_render(&text, one_thread()).map_err(|error| error.to_string())
    };
    let room = |absorption| format!("room = {{ size = [6, 5, 3], absorption = {absorption} }}");
    let [dead, free] = [room(1.0), String::new()].map(|room| render(&room, "[3, 1, 1]").unwrap());
    assert!(error_db(dead.samples(), 0..4_800, |n| free.samples()[n as usize].into()) < -100.0);
    assert!(render(&room(0.0), "[3, 1, 1]").unwrap_err().contains("60 s"));
    assert!(render(&room(0.5), "[6, 1, 1]").unwrap_err().contains("source[0]"));
    let on_the_listener = render(&room(0.5), "[1, 1, 1]").unwrap();
    assert!(on_the_listener.samples().iter().all(|sample| sample.abs() < 10.1));
}

#[test]
fn a_scene_as_windows_saves_it_is_read_or_the_cause_named() {
    let folder = Folder::new();
    let load = |bytes: &[u8]| {
        fs::write(folder.0.path().join("a.toml"), bytes).unwrap();
        Scene::load(folder.0.path().join("a.toml")).map_err(|error| error.to_string())
    };
    let text =
        "\u{feff}[[source]] # not [1,8, 1,6]\r\nname = 'Tür [1,8, 1,6]'\r\nposition = [1,2, 3]";
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let source = load(&wide).unwrap().sources.remove(0);
    assert_eq!(
        (source.name.unwrap(), source.position),
        ("Tür [1,8, 1,6]".into(), Some([1., 2., 3.]))
    );
    for (bytes, cause) in [
        (&b"seed = 1\n# T\xfcr"[..], "line 2 is not UTF-8"),
        (b"duration = 1,5", "need a decimal point"),
        (b"reverb.rt60 = [1,8, 1,6]", "a.toml:1:15: this list seems to have decimal commas"),
        (b"reverb.rt60 = [1,5, 2]", "decimal commas"),
        (b"reverb.rt60 = [1, 1,5, 2.5]", "decimal commas"),
        (b"reverb.rt60 = [ # s\n1,5, 2,5]", "decimal commas"),
        ("project = \u{201c}a\u{201d}".as_bytes(), "U+201C"),
        ("seed\u{a0}= 1".as_bytes(), "U+00A0"),
    ] {
        let error = load(bytes).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    for (file, remedy) in [("Quad.WAV", "did you mean quad.wav?"), ("a\\b.wav", "write / between")]
    {
        let error =
            folder.try_render(&format!("[[source]]\nfile = '{file}'\npan = 0"), one_thread());
        assert!(cfg!(not(target_os = "linux")) || error.unwrap_err().to_string().contains(remedy));
    }

    // A recorder's upper-case names belong to the pattern too.
    fs::rename(folder.0.path().join("quad.wav"), folder.0.path().join("QUAD.WAV")).unwrap();
    let [recipe, built] = ["a.toml", "a.bank"].map(|name| folder.0.path().join(name));
    fs::write(&recipe, "[[sound]]\nfile = '*.wav'").unwrap();
    bank::build(&recipe, &built, &Unwatched).unwrap();
    assert_eq!(pinna_datasets::bank::Bank::open(built).unwrap().sounds().len(), 2);
}
