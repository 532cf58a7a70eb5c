CREATE TABLE pools (
    name          text PRIMARY KEY,
    -- While the pool is present, only calls with this token may speak for it.
    token_id      text NOT NULL,
    -- A cufo.v1.Pool.
    pool          bytea NOT NULL,
    present_until timestamptz NOT NULL
);

-- A job's time limit must run out by then. Null for a worker that stays.
ALTER TABLE workers ADD free_until timestamptz;

ALTER TABLE jobs
    -- Of the run, in seconds. 0 for a build, and for the jobs that were stored without it.
    ADD time_limit     double precision NOT NULL DEFAULT 0,
    -- It was accepted only because a pool did not yet know what its workers offer.
    ADD is_provisional boolean NOT NULL DEFAULT false;

-- For workers with little time. The last condition always holds, and keeps the planner from using it for other claims.
CREATE INDEX jobs_queued_by_time ON jobs (tenant, needs, time_limit, rank, sequence) WHERE state = 'queued' AND time_limit >= 0;
CREATE INDEX jobs_provisional ON jobs (needs, time_limit) WHERE state = 'queued' AND is_provisional;
