runnel_test(cli_test */*.cc LINK runnel_command_parts)
