# Gives the worker this machine's GPUs, through NVIDIA's container toolkit.
services:
  worker:
    command: [worker, --device=gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
    # The toolkit covers a part of /proc, so the sandbox needs a whole one elsewhere. The worker cannot enter /root.
    volumes:
      - /proc:/root/proc
    # The container's own can then stay masked.
    security_opt: !override
      - no-new-privileges:true
      - seccomp=./seccomp.json
      - apparmor=unconfined
