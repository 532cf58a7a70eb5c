CREATE TABLE tenants (
    name        text PRIMARY KEY,
    -- Null stands for the service's default.
    max_queued  integer,
    max_running integer,
    -- When a worker last took one of its jobs. Among tenants with equally many running, the earliest goes next.
    served_at   timestamptz NOT NULL DEFAULT '-infinity'
);

-- It owns all that was stored before there were tenants.
INSERT INTO tenants (name) VALUES ('default');

CREATE TYPE token_role AS ENUM ('user', 'worker', 'admin');

CREATE TABLE tokens (
    id         text PRIMARY KEY,
    -- The SHA-256 of the secret, which is random and too long to guess, and so needs no salt.
    hash       bytea NOT NULL UNIQUE,
    tenant     text NOT NULL REFERENCES tenants,
    role       token_role NOT NULL,
    label      text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    revoked_at timestamptz
);

-- Neither jobs nor files refer to tenants by a foreign key, which would make every insert lock the tenant's row.
ALTER TABLE jobs
    ADD tenant        text NOT NULL DEFAULT 'default',
    -- The priority, negated, so that one ascending index gives the order.
    ADD rank          integer NOT NULL DEFAULT 0,
    -- Known only to the worker that has the lease.
    ADD lease_key     text,
    -- The number of the event that began the latest attempt; 0 for the first.
    ADD restart_event bigint NOT NULL DEFAULT 0,
    DROP CONSTRAINT jobs_request_id_key,
    ADD UNIQUE (tenant, request_id),
    -- Claims step over the index entries of jobs that have left the queue, so those must go soon in any size of table.
    SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
ALTER TABLE jobs ALTER tenant DROP DEFAULT;

DROP INDEX jobs_queued;
CREATE INDEX jobs_queued ON jobs (tenant, needs, rank, sequence) WHERE state = 'queued';
CREATE INDEX jobs_by_tenant ON jobs (tenant, sequence);
CREATE INDEX jobs_finished ON jobs (finished_at) WHERE state = 'finished';

ALTER TABLE files
    ADD tenant      text NOT NULL DEFAULT 'default',
    -- When it was last sent, or lost a job. Null once it has been found to have a job.
    ADD loose_since timestamptz DEFAULT now(),
    DROP CONSTRAINT files_digest_key,
    ADD UNIQUE (tenant, digest);
ALTER TABLE files ALTER tenant DROP DEFAULT;

CREATE INDEX files_loose ON files (loose_since) WHERE loose_since IS NOT NULL;

ALTER TABLE workers
    -- Only calls with this token may speak for the worker.
    ADD token_id text,
    -- Why it takes no jobs, or empty.
    ADD fault    text NOT NULL DEFAULT '',
    ADD draining boolean NOT NULL DEFAULT false;

-- Counted when asked for: a counter in the tenant's row would make all its jobs' transactions wait for each other.
-- The inner query reads the few running jobs, where the planner might prefer all jobs in the order of their tenants.
CREATE VIEW tenant_loads AS
SELECT tenant, count(*) AS running FROM (SELECT tenant FROM jobs WHERE state = 'running' OFFSET 0) AS held GROUP BY tenant;
