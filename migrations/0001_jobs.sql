CREATE TYPE job_state AS ENUM ('queued', 'running', 'finished');

CREATE TABLE workers (
    id            text PRIMARY KEY,
    name          text NOT NULL,
    -- A cufo.v1.Capabilities.
    capabilities  bytea NOT NULL,
    -- Past this time the worker counts as absent.
    present_until timestamptz NOT NULL
);

CREATE TABLE jobs (
    id                 text PRIMARY KEY,
    -- The order of submission.
    sequence           bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    request_id         text UNIQUE,
    state              job_state NOT NULL DEFAULT 'queued',
    -- What a worker must offer, as JSON. Jobs with equal needs form one queue.
    needs              text NOT NULL,
    -- The fields of a cufo.v1.Job that never change.
    summary            bytea NOT NULL,
    traceparent        text NOT NULL,
    submitted_at       timestamptz NOT NULL DEFAULT now(),
    started_at         timestamptz,
    finished_at        timestamptz,
    cancel_requested   boolean NOT NULL DEFAULT false,
    -- Counts leases. A worker's calls carry it, so those of a replaced worker are refused.
    attempt            integer NOT NULL DEFAULT 0,
    worker_id          text,
    worker_name        text,
    lease_expires_at   timestamptz,
    -- The number of the latest event, and how many events the present lease has reported.
    last_event         bigint NOT NULL DEFAULT 0,
    reported_events    bigint NOT NULL DEFAULT 0,
    -- A cufo.v1.Outcome. The whole result is the last event.
    outcome            integer,
    exit_status        integer,

    CHECK ((state = 'running') = (lease_expires_at IS NOT NULL)),
    CHECK ((state = 'finished') = (finished_at IS NOT NULL)),
    CHECK ((state = 'finished') = (outcome IS NOT NULL AND exit_status IS NOT NULL))
);

CREATE INDEX jobs_queued ON jobs (needs, sequence) WHERE state = 'queued';
-- The lease's expiry is in no index, so that a heartbeat updates none.
CREATE INDEX jobs_running ON jobs (worker_id) WHERE state = 'running';

-- Apart from jobs, whose rows change often and should stay small.
CREATE TABLE job_specs (
    job_id text PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    -- A cufo.v1.JobSpec.
    spec   bytea NOT NULL
);

CREATE TABLE events (
    job_id text NOT NULL REFERENCES jobs ON DELETE CASCADE,
    number bigint NOT NULL,
    -- A cufo.v1.Event.
    event  bytea NOT NULL,
    PRIMARY KEY (job_id, number)
);

CREATE TABLE files (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- SHA-256 in hexadecimal. Null until the last chunk has arrived.
    digest     text UNIQUE,
    size_bytes bigint,
    created_at timestamptz NOT NULL DEFAULT now(),

    CHECK ((digest IS NULL) = (size_bytes IS NULL))
);

CREATE TABLE file_chunks (
    file_id  bigint NOT NULL REFERENCES files ON DELETE CASCADE,
    -- Of the chunk's first byte within the file.
    position bigint NOT NULL,
    data     bytea NOT NULL,
    PRIMARY KEY (file_id, position)
);

-- The inputs and artifacts of each job: a file that is named here must not be removed.
CREATE TABLE job_files (
    job_id  text NOT NULL REFERENCES jobs ON DELETE CASCADE,
    file_id bigint NOT NULL REFERENCES files,
    PRIMARY KEY (job_id, file_id)
);

CREATE INDEX job_files_by_file ON job_files (file_id);
