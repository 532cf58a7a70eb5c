//! The Debian package, and the systemd units in it.

use std::{fs, path::Path};

use cufo_worker::toolchain::toolkits::installed_folder;
use nix::sys::signal::Signal;

use crate::{
    machine::{Launch, Machine, postgres, run_an_example},
    support::{Process, User, repository},
};

/// What systemd would make of a unit under `root`, as its instance 0 on the host `node`.
fn launch(machine: &Machine, root: &Path, name: &str) -> Launch {
    let unit = fs::read_to_string(root.join("usr/lib/systemd/system").join(name)).unwrap();
    let unit = unit.replace("%i", "0").replace("%H", "node");
    let values = |key: &'static str| unit.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='));
    let within = |path: &str| root.join(&path[1..]);
    let users = fs::read_to_string(within("/usr/lib/sysusers.d/cufo.conf")).unwrap();
    assert!(users.contains(&format!("\nu {} ", values("User").next().unwrap())));

    let mut launch = Launch::default();
    let files =
        values("EnvironmentFile").filter_map(|it| fs::read_to_string(within(&it[1..])).ok()).collect::<String>();
    let settings = values("Environment").chain(files.lines()).map(|it| it.split_once('=').unwrap());
    launch.environment.extend(settings.map(|(name, value)| (name.into(), value.into())));
    launch.mounts = vec![
        ("/usr/bin".into(), within("/usr/bin")),
        // Where root's `cufo setup` installs.
        ("/usr/local/share/cufo".into(), installed_folder().unwrap().with_file_name("")),
    ];
    launch.mounts.extend(values("PrivateTmp").map(|_| ("/var/tmp".into(), machine.folder("tmp"))));
    launch.mounts.extend(values("CacheDirectory").map(|it| (format!("/var/cache/{it}"), machine.folder("cache"))));
    for (credential, path) in values("LoadCredential").map(|it| it.split_once(':').unwrap()) {
        fs::copy(within(path), machine.folder("credentials").join(credential)).unwrap();
        launch.mounts.push(("/run/credentials".into(), machine.folder("credentials")));
        launch.environment.insert("CREDENTIALS_DIRECTORY".into(), "/run/credentials".into());
    }
    for word in values("ExecStart").next().unwrap().split(' ') {
        let variables = &launch.environment;
        match word.strip_prefix('$').filter(|name| !name.starts_with('{')) {
            Some(name) => launch.words.extend(variables.get(name).iter().flat_map(|it| it.split(' ')).map(Into::into)),
            None => {
                launch.words.push(variables.iter().fold(word.into(), |it, (n, v)| it.replace(&format!("${{{n}}}"), v)))
            }
        }
    }
    launch
}

#[test]
fn the_package_holds_a_cufo_that_works_under_its_units() {
    let machine = Machine::new(&["127.0.0.1"]);
    let run = |program: &Path, words: &str| {
        let mut command = machine.user.program(program);
        Process::start(command.args(words.split(' ')).env("DPKG_DEB_COMPRESSOR_TYPE", "none")).finish().exits(0)
    };
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_cufo"), machine.user.path("built")).unwrap();
    let package = run(&repository().join("deploy/debian/build"), "built out").stdout;
    let (package, dpkg) = (package.trim_end(), Path::new("dpkg-deb"));
    let fields = run(dpkg, &format!("--field {package} Version Depends")).stdout;
    assert!(fields.starts_with(concat!("Version: ", env!("CARGO_PKG_VERSION"), "\nDepends: libc6 (>= ")), "{fields}");
    run(dpkg, &format!("--extract {package} root"));
    let root = machine.user.path("root");
    assert!(run(Path::new("zcat"), "root/usr/share/man/man1/cufo.1.gz").stdout.contains(".TH cufo 1"));
    for file in
        ["bash-completion/completions/cufo", "zsh/vendor-completions/_cufo", "fish/vendor_completions.d/cufo.fish"]
    {
        assert!(machine.user.read(&format!("root/usr/share/{file}")).contains("certificate"), "{file}");
    }

    // It also looks for the programs, and only warns of a setting that it does not know.
    for name in ["cufo.service", "cufo-worker@.service"] {
        let unit = machine.user.read(&format!("root/usr/lib/systemd/system/{name}"));
        machine.user.write(name, unit.replace("=/usr/bin/", &format!("={}/usr/bin/", root.display())));
    }
    let words = "verify --man=no --recursive-errors=no ./cufo.service ./cufo-worker@.service";
    assert_eq!(run(Path::new("systemd-analyze"), words).prints("").stderr, "");

    let database = postgres();
    let mut serve = launch(&machine, &root, "cufo.service");
    serve.mounts.push(("/run/postgresql".into(), database.database_folder()));
    machine.user.write("root/etc/cufo/worker.token", machine.exec(&serve, "token create --role worker"));
    machine.user.write("root/etc/cufo/worker.env", "OPTIONS=--device cpu\n");
    let (service, worker) = (machine.start(&serve), machine.start(&launch(&machine, &root, "cufo-worker@.service")));
    let user = User::of(&service.says("listening on ")).with_token(&machine.exec(&serve, "token create"));
    run_an_example(&user, &worker);
    assert!(user.cufo("workers").stdout.contains("node-0"));
    for process in [worker, service] {
        process.signal(Signal::SIGTERM);
        process.finish().exits(0);
    }
}
