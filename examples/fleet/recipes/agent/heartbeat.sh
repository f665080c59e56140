#!/bin/sh
agent >/run/agent/heartbeat
