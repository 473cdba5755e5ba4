"""Writes docker/.env with fresh random passwords, unless it exists."""

import base64
import secrets
from pathlib import Path

file = Path(__file__).with_name(".env")
if not file.exists():
    names = ("AIRFLOW_ADMIN_PASSWORD", "AIRFLOW_JWT_SECRET", "AIRFLOW_SECRET_KEY", "POSTGRES_PASSWORD")
    values = {name: secrets.token_hex(32) for name in names}
    values["AIRFLOW_FERNET_KEY"] = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    file.touch(mode=0o600)
    file.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
print(f"Log in to Airflow as admin, with AIRFLOW_ADMIN_PASSWORD from {file}")
