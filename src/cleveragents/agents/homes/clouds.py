"""The logins and hosts of Bedrock and Vertex. Only an agent that is set to use one gets them."""

import re
from contextlib import suppress
from pathlib import Path

from cleveragents.agents.endpoints import configured_endpoints
from cleveragents.agents.homes.launch import Launch
from cleveragents.sandbox.environment import inherited

AWS_SERVICES = ("bedrock", "bedrock-runtime", "sts", "portal.sso", "oidc")
GOOGLE_HOSTS = ("aiplatform", "oauth2", "sts", "iamcredentials")
REGION = re.compile(r"[a-z]+(-[a-z0-9]+)+")


def use_bedrock(launch: Launch) -> None:
    launch.pass_on(inherited(["AWS_*"]))
    config = launch.persons_folder("AWS_CONFIG_FILE", "~/.aws/config")
    keys = launch.persons_folder("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")
    launch.readonly_mounts += [config, keys, Path.home() / ".aws/sso/cache"]
    regions = ["us-east-1", *_regions(launch)]
    with suppress(OSError):
        regions += re.findall(r"region\s*=\s*([a-z0-9-]+)", config.read_text(errors="replace"))
    _reach(launch, [f"{each}.{at}.amazonaws.com" for at in regions for each in AWS_SERVICES])


def use_vertex(launch: Launch) -> None:
    names = ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*", "GCLOUD_PROJECT", "VERTEX_*")
    launch.pass_on(inherited([*names, "CLOUD_ML_REGION"]))
    usual = launch.persons_folder("CLOUDSDK_CONFIG", "~/.config/gcloud")
    named = launch.env.get("GOOGLE_APPLICATION_CREDENTIALS")
    login = Path(named or usual / "application_default_credentials.json").expanduser().absolute()
    if login.is_file():
        launch.readonly_mounts.append(login)
        launch.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(login)
    regional = [f"{region}-aiplatform" for region in ("us-east5", "us-central1", *_regions(launch))]
    _reach(launch, [f"{each}.googleapis.com" for each in (*GOOGLE_HOSTS, *regional)])


def is_on(launch: Launch, variable: str) -> bool:
    return launch.env.get(variable, "").lower() in ("1", "true", "yes", "on")


def _regions(launch: Launch) -> list[str]:
    return [
        value
        for name, value in launch.env.items()
        if re.search("REGION|LOCATION", name) and REGION.fullmatch(value)
    ]


def _reach(launch: Launch, hosts: list[str]) -> None:
    if launch.job.agent.endpoints:
        launch.endpoints += [*hosts, *configured_endpoints(launch.env, [])]
