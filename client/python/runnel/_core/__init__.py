"""What the blocking and the asyncio client share. Its answers are `concurrent.futures`."""
