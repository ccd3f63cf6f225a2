"""Serves a simulator over dm_env_rpc, and uses it as any other environment.

Both machines need `pip install dm-env-rpc`. A game engine that speaks the protocol needs only the
client. This server has no authentication or encryption, so leave it on 127.0.0.1, and reach it from
the other machine by `ssh -L PORT:127.0.0.1:PORT HOST`.

The protocol has these limits:

- Observations and actions are dicts. A `.` in a name makes a nested one.
- The seed is fixed when the world is made. So a batch's `reseed` calls the factory for new worlds,
  and that of a single environment is refused.
- It has no snapshots, info or rendering. Send frames as observations.
- An error on the server is raised in the client, as `DmEnvRpcError`.
"""

# Protobuf makes its classes at run time, where a type checker cannot see them.
# pyright: reportAttributeAccessIssue=false

from concurrent import futures

import grpc
from dm_env_rpc.v1 import (
    connection,
    dm_env_adaptor,
    dm_env_rpc_pb2_grpc,
    dm_env_utils,
    spec_manager,
    tensor_utils,
)
from dm_env_rpc.v1 import dm_env_rpc_pb2 as rpc

import envkit
from envkit import wrappers


def numbered(**leaves):
    named = (leaf.replace(name=name) for name, leaf in leaves.items())
    return dict(enumerate(map(dm_env_utils.dm_env_spec_to_tensor_spec, named), 1))


class World:
    """Has a method for each kind of request."""

    def create_world(self, request):
        settings = {key: tensor_utils.unpack_tensor(x) for key, x in request.settings.items()}
        self.env = envkit.load("gym:Pendulum-v1", seed=int(settings["seed"]))
        state, torque, reward, _ = envkit.make_environment_spec(self.env)
        self.specs = rpc.ActionObservationSpecs(
            actions=numbered(torque=torque), observations=numbered(state=state, reward=reward)
        )
        self.actions = spec_manager.SpecManager(self.specs.actions)
        self.observations = spec_manager.SpecManager(self.specs.observations)
        return rpc.CreateWorldResponse(world_name="pendulum")

    def join_world(self, request):
        self.running = False
        return rpc.JoinWorldResponse(specs=self.specs)

    def reset(self, request):
        self.running = False  # In this protocol, the next step starts the episode.
        return rpc.ResetResponse(specs=self.specs)

    def step(self, request):
        if self.running:
            timestep = self.env.step(self.actions.unpack(request.actions)["torque"])
        else:
            timestep = self.env.reset()
        self.running = not timestep.last()
        # The client gives INTERRUPTED discount 1, and TERMINATED discount 0.
        ending = rpc.INTERRUPTED if timestep.discount else rpc.TERMINATED
        values = {"state": timestep.observation, "reward": timestep.reward or 0.0}
        return rpc.StepResponse(
            state=rpc.RUNNING if self.running else ending,
            observations=self.observations.pack(values),
        )

    def leave_world(self, request):
        self.env.close()
        return rpc.LeaveWorldResponse()


class Service(dm_env_rpc_pb2_grpc.EnvironmentServicer):
    def Process(self, request_iterator, context):
        world = World()
        for request in request_iterator:
            kind = request.WhichOneof("payload")
            try:
                answer = {kind: getattr(world, kind)(getattr(request, kind))}
            except Exception as error:
                answer = {"error": {"code": 2, "message": repr(error)}}
            yield rpc.EnvironmentResponse(**answer)


server = grpc.server(futures.ThreadPoolExecutor(8))  # A connection holds a thread.
dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(Service(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()  # A real server has a fixed port, and ends with server.wait_for_termination().

# The client.
channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


def remote(seed):
    source, _ = dm_env_adaptor.create_and_join_world(
        connection.Connection(channel), create_world_settings={"seed": seed}, join_world_settings={}
    )
    return wrappers.DmEnvWrapper(source)


with remote(seed=7) as far, envkit.load("gym:Pendulum-v1", seed=7) as near:
    for _ in range(205):  # Past the end of an episode.
        there, here = far.step({"torque": [0.5]}), near.step([0.5])
        assert there[:3] == here[:3] and (there.observation["state"] == here.observation).all()

# `remote` is a factory, so each member of a batch gets its own world and seed.
with envkit.batch.make(remote, 2, seed=0) as batch:
    first, second = batch.reset().observation["state"]
    assert (first != second).any()

channel.close()
server.stop(grace=None)
print("The remote pendulum gave the same timesteps as a local one.")
